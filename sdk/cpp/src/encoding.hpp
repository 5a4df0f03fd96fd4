// Samples as files that the server reads.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace edgesift {

std::string wav(const std::vector<float>& samples, int sample_rate);
// JPEG, or PNG where the quality is 0.
std::string picture_file(const uint8_t* rgb, int width, int height, int jpeg_quality);

}  // namespace edgesift
