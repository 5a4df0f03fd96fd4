#include "edgesift/sample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>

namespace edgesift {
namespace {

// Decoders and mixers overshoot 1.0 a little; integers that were only cast to float are far above this.
constexpr float kLoudestFloat = 8;
constexpr int64_t kMostPixels = 128'000'000;

size_t channels_of(edgesift_format format) { return format == EDGESIFT_RGB || format == EDGESIFT_BGR ? 3 : 4; }

template <typename Value>
std::vector<Value> values_of(const Sample& sample) {
  if (sample.bytes % sizeof(Value)) throw Error("the audio's bytes are not a whole number of samples");
  std::vector<Value> values(sample.bytes / sizeof(Value));
  if (sample.bytes) std::memcpy(values.data(), sample.data, sample.bytes);
  return values;
}

std::vector<float> mono_of(const Sample& sample) {
  if (sample.format == EDGESIFT_INT16) {
    const auto pcm = values_of<int16_t>(sample);
    std::vector<float> floats(pcm.size());
    std::transform(pcm.begin(), pcm.end(), floats.begin(), [](int16_t value) { return value / 32768.0f; });
    return floats;
  }
  auto floats = values_of<float>(sample);
  for (const float value : floats) {
    if (std::fabs(value) <= kLoudestFloat) continue;
    throw Error(std::isfinite(value) ? "float audio must lie from -1 to 1; pass PCM as int16, or scale it"
                                     : "the audio holds NaN or infinite values");
  }
  return floats;
}

std::vector<uint8_t> rgb_of(const Sample& sample) {
  const std::string size = std::to_string(sample.width) + "x" + std::to_string(sample.height);
  if (sample.width < 1 || sample.height < 1 || int64_t{sample.width} * sample.height > kMostPixels)
    throw Error("the picture is " + size + "; it must have 1 to 128,000,000 pixels");
  const size_t width = sample.width, height = sample.height, channels = channels_of(sample.format);
  const size_t row = sample.row_bytes ? sample.row_bytes : width * channels;
  // Cameras often leave out the last row's padding. Whole rows to spare mean that the format or the size is wrong.
  if (row < width * channels || sample.bytes < width * channels ||
      (sample.bytes - width * channels) / row != height - 1)
    throw Error(std::to_string(sample.bytes) + " bytes are not a " + size + " picture in this format");

  const size_t red = sample.format == EDGESIFT_BGR || sample.format == EDGESIFT_BGRA ? 2 : 0;
  std::vector<uint8_t> rgb(width * height * 3);
  for (size_t y = 0; y < height; y++) {
    const uint8_t* from = static_cast<const uint8_t*>(sample.data) + y * row;
    uint8_t* to = &rgb[y * width * 3];
    if (sample.format == EDGESIFT_RGB) {
      std::memcpy(to, from, width * 3);
      continue;
    }
    for (size_t x = 0; x < width; x++, from += channels, to += 3) {
      to[0] = from[red];
      to[1] = from[1];
      to[2] = from[2 - red];
      if (channels == 4 && from[3] != 255)  // as a viewer shows it: on white
        for (int at = 0; at < 3; at++) to[at] = (to[at] * from[3] + 255 * (255 - from[3]) + 127) / 255;
    }
  }
  return rgb;
}

}  // namespace

Sample audio(const float* samples, size_t count, int sample_rate) {
  return {EDGESIFT_FLOAT32, samples, count * sizeof(float), sample_rate, 0, 0, 0};
}

Sample audio(const int16_t* samples, size_t count, int sample_rate) {
  return {EDGESIFT_INT16, samples, count * sizeof(int16_t), sample_rate, 0, 0, 0};
}

Sample pixels(const uint8_t* data, int width, int height, edgesift_format format, size_t row_bytes) {
  return {format, data, (row_bytes ? row_bytes : width * channels_of(format)) * height, 0, width, height, row_bytes};
}

Decoded::Decoded(const Sample& sample) {
  if (!sample.data && sample.bytes) throw Error("the sample's data is null");
  if (sample.format <= EDGESIFT_INT16) {
    audio = mono_of(sample);
    sample_rate = sample.sample_rate;
  } else {
    rgb = rgb_of(sample);
    width = sample.width;
    height = sample.height;
  }
}

Sample Decoded::view() const {
  return width ? pixels(rgb.data(), width, height) : edgesift::audio(audio.data(), audio.size(), sample_rate);
}

}  // namespace edgesift
