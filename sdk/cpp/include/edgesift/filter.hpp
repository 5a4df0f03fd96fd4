// The filter: is this sample worth a cloud call? Every fault is an edgesift::Error.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "edgesift/sample.hpp"

namespace edgesift {

using Decision = edgesift_decision;

struct Manifest {
  std::string name, id, cloud_fingerprint;
  double threshold = 0;
  // The recall is certified, on these very files.
  bool certified = false;
  // All 0 for pictures.
  int sample_rate = 0, window_samples = 0, decision_samples = 0;
};

// A cheap handle: copies share the model, and any number of threads may call at once.
class Filter {
 public:
  // Gives the content of one of the export's files.
  using Reader = std::function<std::string(const std::string& name)>;

  // Loads what `edgesift export --for mobile` wrote, and checks its conformance vectors.
  explicit Filter(const std::filesystem::path& folder);
  explicit Filter(const Reader& read);

  const Manifest& manifest() const;

  // A clip longer than the window gets the score of its best window.
  Decision decide(const Sample& sample) const { return decide(decode(sample)); }
  Decision decide(const Decoded& sample) const;
  // Refuses a sample of another kind or rate.
  Decoded decode(const Sample& sample) const;
  // The `media` to send: WAV, or a picture that is `fitted` to the cloud model.
  std::string encode(const Decoded& sample) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace edgesift
