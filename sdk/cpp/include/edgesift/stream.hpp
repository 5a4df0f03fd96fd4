// Live audio or video, cut into events by the rules of `docs/streams.md`.
#pragma once

#include <cmath>

#include "edgesift/filter.hpp"

namespace edgesift {

struct StreamOptions {
  // Audio: the seconds kept around an event's window. NAN means a quarter of a window.
  double before = NAN, after = NAN;
  // Video.
  double frame_rate = 10, gap = 0.5, longest = 10, min_change = 6;
};

// Times are seconds into the stream.
struct Event {
  double start, end;
  float score;
  Decoded sample;
};

// For one thread at a time. `on_event` runs inside the call that completes an event.
class Stream {
 public:
  using OnEvent = std::function<void(Event)>;
  static std::unique_ptr<Stream> open(Filter filter, OnEvent on_event, const StreamOptions& options = {});

  // Takes a chunk of any size, or a frame. `seconds` is a frame's time, for sources with no steady rate.
  virtual void feed(const Sample& sample, double seconds = NAN) = 0;
  // Ends the input here, which completes the event that is under way. What is fed next starts afresh.
  virtual void reset() = 0;
  virtual ~Stream() = default;
};

}  // namespace edgesift
