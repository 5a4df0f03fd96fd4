// Samples as apps hold them, and as the filter takes them.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "edgesift.h"

namespace edgesift {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A view of the caller's memory, which is read only during the call.
using Sample = edgesift_sample;

Sample audio(const float* samples, size_t count, int sample_rate);
Sample audio(const int16_t* samples, size_t count, int sample_rate);
Sample pixels(const uint8_t* data, int width, int height, edgesift_format format = EDGESIFT_RGB, size_t row_bytes = 0);

// A checked copy of a sample: mono floats, or RGB with no padding.
struct Decoded {
  Decoded() = default;
  explicit Decoded(const Sample& sample);
  Sample view() const;

  std::vector<float> audio;
  int sample_rate = 0;
  std::vector<uint8_t> rgb;
  int width = 0, height = 0;
};

}  // namespace edgesift
