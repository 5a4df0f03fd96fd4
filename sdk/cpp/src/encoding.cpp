#include "encoding.hpp"

#include <algorithm>
#include <cmath>

#include "edgesift/sample.hpp"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <stb_image_write.h>

namespace edgesift {

std::string wav(const std::vector<float>& samples, int sample_rate) {
  std::string file;
  const auto put = [&file](size_t value, int bytes) {
    for (int at = 0; at < bytes; at++) file += static_cast<char>(value >> 8 * at);
  };
  file += "RIFF";
  put(36 + 2 * samples.size(), 4);
  file += "WAVEfmt ";
  put(16, 4);
  put(1, 2);
  put(1, 2);
  put(sample_rate, 4);
  put(2 * sample_rate, 4);
  put(2, 2);
  put(16, 2);
  file += "data";
  put(2 * samples.size(), 4);
  for (const float value : samples) put(std::clamp(std::lrint(value * 32768), -32768L, 32767L), 2);
  return file;
}

std::string picture_file(const uint8_t* rgb, int width, int height, int jpeg_quality) {
  std::string file;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<char*>(data), size);
  };
  const bool written = jpeg_quality ? stbi_write_jpg_to_func(append, &file, width, height, 3, rgb, jpeg_quality)
                                    : stbi_write_png_to_func(append, &file, width, height, 3, rgb, 0);
  if (!written) throw Error("cannot encode the picture");
  return file;
}

}  // namespace edgesift
