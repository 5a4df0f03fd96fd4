#pragma once

#include "edgesift/stream.hpp"

namespace edgesift {

std::unique_ptr<Stream> audio_stream(Filter filter, Stream::OnEvent on_event, const StreamOptions& options);
std::unique_ptr<Stream> video_stream(Filter filter, Stream::OnEvent on_event, const StreamOptions& options);

inline double within(const std::string& name, double value, double low, double high) {
  if (value >= low && value <= high) return value;
  throw Error(name + " must be from " + std::to_string(low) + " to " + std::to_string(high));
}

}  // namespace edgesift
