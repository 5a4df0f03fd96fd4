#include <algorithm>
#include <deque>
#include <optional>

#include "streams.hpp"

namespace edgesift {
namespace {

struct Peak {
  int64_t decision = 0;
  float score = -INFINITY;
};

// A run of candidates becomes one peak, at the mean of their decision numbers weighted by their odds.
class Peaks {
 public:
  Peaks(double threshold, double decisions_per_window)
      : threshold_(threshold), window_(decisions_per_window), hold_(std::ceil(0.6 * decisions_per_window - 1e-9)) {}

  std::optional<Peak> add(int64_t decision, float score) {
    const auto peak = weight_ && decision >= middle() + hold_ ? finish() : std::nullopt;
    const bool is_echo = decision < last_.decision + window_ && score <= last_.score;
    if (score >= threshold_ && !is_echo) {
      const double weight = std::exp(std::min(score - threshold_, 30.0));
      weight_ += weight;
      moment_ += weight * decision;
      best_ = std::max(best_, score);
    }
    return peak;
  }

  std::optional<Peak> finish() {
    if (!weight_) return std::nullopt;
    last_ = {middle(), best_};
    weight_ = moment_ = 0;
    best_ = -INFINITY;
    return last_;
  }

 private:
  int64_t middle() const { return std::floor(moment_ / weight_ + 0.5 + 1e-6); }

  double threshold_, window_, hold_, weight_ = 0, moment_ = 0;
  float best_ = -INFINITY;
  Peak last_;
};

// Positions count samples from the start of the half window of silence that leads the input.
class AudioStream : public Stream {
 public:
  AudioStream(Filter filter, OnEvent on_event, const StreamOptions& options)
      : filter_(filter),
        on_event_(std::move(on_event)),
        rate_(filter.manifest().sample_rate),
        window_(filter.manifest().window_samples),
        step_(filter.manifest().decision_samples),
        lead_(window_ / 2 / step_ * step_),
        before_(context("before", options.before)),
        after_(context("after", options.after)),
        kept_(before_ + 2 * window_ + after_ + 2 * step_) {
    restart();
  }

  void feed(const Sample& sample, double) override { advance(filter_.decode(sample).audio); }

  void reset() override {
    input_end_ = position();
    if (input_end_ > lead_) advance(std::vector<float>(window_ - lead_ + step_));
    if (const auto peak = peaks_->finish()) pending_.push_back(*peak);
    complete(true);
    origin_ = seconds(input_end_);
    restart();
  }

 private:
  int64_t context(const char* name, double seconds) const {
    return std::isnan(seconds) ? window_ / 4 : std::llrint(within(name, seconds, 0, 30) * rate_);
  }
  int64_t position() const { return buffer_start_ + buffer_.size(); }
  double seconds(int64_t position) const { return origin_ + static_cast<double>(position - lead_) / rate_; }

  void restart() {
    peaks_.emplace(filter_.manifest().threshold, static_cast<double>(window_) / step_);
    buffer_.assign(lead_, 0);
    buffer_start_ = decision_ = 0;
    input_end_ = INT64_MAX;
  }

  void advance(const std::vector<float>& samples) {
    for (auto next = samples.begin(); next != samples.end();) {
      const int64_t due = window_ + decision_ * step_;
      const auto end = next + std::min<int64_t>(samples.end() - next, due - position());
      buffer_.insert(buffer_.end(), next, end);
      next = end;
      if (position() < due) break;
      if (const auto peak = peaks_->add(decision_++, filter_.decide(copy(due - window_, due)).score))
        pending_.push_back(*peak);
      complete(false);
      if (const int64_t spare = position() - buffer_start_ - kept_; spare > kept_) {
        buffer_.erase(buffer_.begin(), buffer_.begin() + spare);
        buffer_start_ += spare;
      }
    }
  }

  void complete(bool everything) {
    while (!pending_.empty()) {
      const Peak peak = pending_.front();
      int64_t end = peak.decision * step_ + window_ + after_;
      if (end > position() && !everything) break;
      end = std::min({end, position(), input_end_});
      const int64_t start = std::min(std::max(peak.decision * step_ - before_, lead_), end - 1);
      pending_.pop_front();
      on_event_({seconds(start), seconds(end), peak.score, copy(start, end)});
    }
  }

  Decoded copy(int64_t start, int64_t end) const {
    Decoded clip;
    clip.audio.assign(buffer_.begin() + (start - buffer_start_), buffer_.begin() + (end - buffer_start_));
    clip.sample_rate = rate_;
    return clip;
  }

  const Filter filter_;
  const OnEvent on_event_;
  const int64_t rate_, window_, step_, lead_, before_, after_, kept_;
  std::optional<Peaks> peaks_;
  std::deque<Peak> pending_;
  std::vector<float> buffer_;
  int64_t buffer_start_, decision_, input_end_;
  double origin_ = 0;
};

}  // namespace

std::unique_ptr<Stream> audio_stream(Filter filter, Stream::OnEvent on_event, const StreamOptions& options) {
  return std::make_unique<AudioStream>(filter, std::move(on_event), options);
}

std::unique_ptr<Stream> Stream::open(Filter filter, OnEvent on_event, const StreamOptions& options) {
  return (filter.manifest().sample_rate ? audio_stream : video_stream)(filter, std::move(on_event), options);
}

}  // namespace edgesift
