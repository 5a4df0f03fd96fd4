#include <algorithm>
#include <optional>
#include <utility>

#include "streams.hpp"

namespace edgesift {
namespace {

// Change is judged on a grid of this many cells a side, each the sum of a few pixels, which evens out grain.
constexpr size_t kCells = 48, kPixelsPerCell = 4, kSide = kCells * kPixelsPerCell;
constexpr int kMostSkipped = 50;
constexpr double kDay = 86'400;

std::vector<int> cells_of(const Decoded& frame) {
  std::vector<int> sums(kCells * kCells * 3);
  for (size_t y = 0; y < kSide; y++) {
    for (size_t x = 0; x < kSide; x++) {
      const uint8_t* pixel = &frame.rgb[(y * frame.height / kSide * frame.width + x * frame.width / kSide) * 3];
      for (int at = 0; at < 3; at++) sums[(y / kPixelsPerCell * kCells + x / kPixelsPerCell) * 3 + at] += pixel[at];
    }
  }
  return sums;
}

class VideoStream : public Stream {
 public:
  VideoStream(Filter filter, OnEvent on_event, const StreamOptions& options)
      : filter_(filter),
        on_event_(std::move(on_event)),
        interval_(1 / within("frame_rate", options.frame_rate, 1 / kDay, 10'000)),
        gap_(within("gap", options.gap, 0, kDay)),
        longest_(within("longest", options.longest, 0, kDay)),
        min_change_(within("min_change", options.min_change, 0, 255) * kPixelsPerCell * kPixelsPerCell),
        now_(-interval_) {}

  void feed(const Sample& sample, double seconds) override {
    Decoded frame = filter_.decode(sample);
    const double before = std::exchange(now_, std::isnan(seconds) ? now_ + interval_ : seconds);
    if (now_ < before) reset();
    if (open_ && now_ - open_->start >= longest_ - 1e-6) complete();

    auto cells = cells_of(frame);
    const auto alike = [this](int one, int other) { return std::abs(one - other) <= min_change_; };
    const bool changed = !std::equal(cells.begin(), cells.end(), reference_.begin(), reference_.end(), alike);
    const bool was_candidate = last_.forward;
    if (changed || unscored_++ >= kMostSkipped) {
      last_ = filter_.decide(frame);
      reference_ = std::move(cells);
      unscored_ = 0;
    }

    if (last_.forward) {
      last_candidate_ = now_;
      if (open_ && open_->score >= last_.score) {
        open_->end = now_;
      } else if (open_ || changed || !was_candidate) {
        open_ = Event{open_ ? open_->start : now_, now_, last_.score, std::move(frame)};
      }
    } else if (now_ - last_candidate_ >= gap_ - 1e-6) {
      complete();
    }
  }

  void reset() override {
    reference_.clear();
    last_ = {};
    complete();
  }

 private:
  void complete() {
    if (open_) on_event_(*std::exchange(open_, std::nullopt));
  }

  const Filter filter_;
  const OnEvent on_event_;
  const double interval_, gap_, longest_, min_change_;
  double now_, last_candidate_ = -INFINITY;
  std::vector<int> reference_;
  Decision last_{};
  int unscored_ = 0;
  std::optional<Event> open_;
};

}  // namespace

std::unique_ptr<Stream> video_stream(Filter filter, Stream::OnEvent on_event, const StreamOptions& options) {
  return std::make_unique<VideoStream>(filter, std::move(on_event), options);
}

}  // namespace edgesift
