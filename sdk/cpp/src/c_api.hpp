// What the two halves of the C interface share.
#pragma once

#include "edgesift/stream.hpp"

struct edgesift_filter : edgesift::Filter {
  using Filter::Filter;
};

struct edgesift_stream {
  std::unique_ptr<edgesift::Stream> stream;
};

namespace edgesift {

void set_error(const char* message);
StreamOptions from_c(const edgesift_stream_options* options);

// No exception may reach C: a fault becomes false or NULL, and edgesift_error().
template <typename Work>
auto guarded(Work work) -> decltype(work()) try {
  return work();
} catch (const std::exception& error) {
  set_error(error.what());
  return {};
}

template <typename Value>
Value* required(Value* pointer) {
  if (!pointer) throw Error("a required argument is NULL");
  return pointer;
}

}  // namespace edgesift
