#include "edgesift/filter.hpp"

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "encoding.hpp"
#include "files.hpp"

namespace edgesift {
namespace {

constexpr int kFormat = 1;
constexpr size_t kLongestSentSeconds = 120;
constexpr size_t kLargestVectorBytes = 64 << 20;

// The runtime reads this once, when its first environment is made. Set at load, it comes before the app's threads.
const int telemetry_off = setenv("ORT_DISABLE_TELEMETRY", "1", 1);

Ort::Session session_of(const std::string& model) {
  // Never freed, as a filter that is itself static may outlive it.
  static auto* const environment = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "edgesift");
  environment->DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  // Without VNNI, x86's fast 8-bit kernels overflow. Arm ignores this.
  options.AddConfigEntry("session.x64quantprecision", "1");
  return Ort::Session(*environment, model.data(), model.size(), options);
}

template <typename Value>
Ort::Value run(Ort::Session& session, const char* input, const Value* values, size_t count,
               std::initializer_list<int64_t> shape, const char* output) try {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const auto tensor = Ort::Value::CreateTensor(memory, const_cast<Value*>(values), count, shape.begin(), shape.size());
  return std::move(session.Run(Ort::RunOptions(nullptr), &input, &tensor, 1, &output, 1).front());
} catch (const Ort::Exception& error) {
  throw Error(std::string("ONNX Runtime failed: ") + error.what());
}

Ort::Value run(Ort::Session& session, const Decoded& picture, const char* output) {
  return run(session, "pixels", picture.rgb.data(), picture.rgb.size(), {1, picture.height, picture.width, 3}, output);
}

void check_vectors(const Filter& filter, const nlohmann::json& manifest, const std::string& patterns) {
  const double step = manifest.at("score_step"), tolerance = manifest.at("tolerance_steps");
  for (const auto& vector : manifest.at("vectors")) {
    const std::vector<int> shape = vector.at("shape");
    const int rate = filter.manifest().sample_rate;
    Sample sample = rate ? audio(static_cast<const int16_t*>(nullptr), shape.at(1), rate)
                         : pixels(nullptr, shape.at(2), shape.at(1));
    const size_t offset = vector.at("offset"), size = vector.at("size");
    if (!size || offset > patterns.size() || size > patterns.size() - offset || sample.bytes > kLargestVectorBytes)
      throw Error("the export is damaged: vectors.bin does not match the manifest");
    std::string input;
    while (input.size() < sample.bytes) input.append(patterns, offset, size);
    sample.data = input.data();
    const double steps = std::fabs(filter.decide(sample).score - vector.at("score").get<double>()) / step;
    if (!(steps < tolerance + 0.5))
      throw Error("a conformance vector is " + std::to_string(std::lround(steps)) + " steps off, so the certificate " +
                  "does not hold: the files come from different exports, or this runtime computes otherwise");
  }
}

}  // namespace

struct Filter::Parts {
  Manifest manifest;
  int jpeg_quality = 0;
  // Running a session is safe from any number of threads, though the method is not const.
  mutable Ort::Session filter{nullptr}, fit{nullptr};
};

Filter::Filter(const std::filesystem::path& folder)
    : Filter(Reader([&folder](const std::string& name) { return read_file(folder / name); })) {}

Filter::Filter(const Reader& read) try {
  const auto json = nlohmann::json::parse(read("manifest.json"));
  if (json.value("half", "") != "mobile")
    throw Error("this is not a mobile export; make one with `edgesift export BUNDLE --for mobile`");
  if (json.at("format") > kFormat) throw Error("the export has a newer format than this library reads; upgrade it");
  auto parts = std::make_shared<Parts>();
  Manifest& manifest = parts->manifest;
  manifest = {json.at("name"), json.at("id"), json.at("cloud_fingerprint"), json.at("threshold")};
  manifest.certified = json.at("certificate").at("certified") && json.at("covered");

  const auto &input = json.at("input"), &features = json.at("features");
  if (input.at("kind") == "audio") {
    manifest.sample_rate = input.at("sample_rate");
    manifest.window_samples = input.at("window_samples");
    manifest.decision_samples = features.at("hop_samples").get<int>() * features.at("frames_per_decision").get<int>();
    if (std::min({manifest.sample_rate, manifest.window_samples, manifest.decision_samples}) < 1)
      throw Error("the export is damaged: manifest.json has a rate or a length of 0");
  } else if (input.at("kind") == "image") {
    parts->fit = session_of(read("fit.onnx"));
    const auto& payload = input.at("payload");
    if (payload.at("format") == "jpeg") parts->jpeg_quality = payload.at("quality");
  } else {
    throw Error("this library takes audio and pictures, and the export takes " + input.at("kind").get<std::string>());
  }
  parts->filter = session_of(read("filter.onnx"));
  parts_ = parts;
  check_vectors(*this, json, read("vectors.bin"));
} catch (const nlohmann::json::exception& error) {
  throw Error(std::string("the export is damaged: manifest.json: ") + error.what());
} catch (const Ort::Exception& error) {
  throw Error(std::string("ONNX Runtime cannot load the export: ") + error.what());
}

const Manifest& Filter::manifest() const { return parts_->manifest; }

Decoded Filter::decode(const Sample& sample) const {
  const int rate = manifest().sample_rate;
  if ((sample.format <= EDGESIFT_INT16) != (rate != 0))
    throw Error(rate ? "this filter takes audio, not pictures" : "this filter takes pictures, not audio");
  if (rate && sample.sample_rate != rate)
    throw Error("this filter takes " + std::to_string(rate) + " Hz, not " + std::to_string(sample.sample_rate) +
                "; record at that rate, or resample");
  return Decoded(sample);
}

Decision Filter::decide(const Decoded& sample) const {
  float score = -INFINITY;
  if (const size_t window = manifest().window_samples) {
    if (sample.audio.empty()) throw Error("the clip is empty");
    std::vector<float> padded;
    for (size_t start = 0, rest = SIZE_MAX; rest > window; start += manifest().decision_samples) {
      const float* values = sample.audio.data() + start;
      rest = sample.audio.size() - start;
      if (rest < window) {
        padded.assign(values, values + rest);
        padded.resize(window);
        values = padded.data();
      }
      const auto result = run(parts_->filter, "audio", values, window, {1, static_cast<int64_t>(window)}, "score");
      score = std::max(score, *result.GetTensorData<float>());
    }
  } else {
    score = *run(parts_->filter, sample, "score").GetTensorData<float>();
  }
  return {score, score >= manifest().threshold};
}

std::string Filter::encode(const Decoded& sample) const {
  if (const int rate = manifest().sample_rate) {
    if (sample.audio.size() > kLongestSentSeconds * rate) throw Error("the server takes clips of 120 s at most");
    return wav(sample.audio, rate);
  }
  const auto fitted = run(parts_->fit, sample, "fitted");
  const auto shape = fitted.GetTensorTypeAndShapeInfo().GetShape();
  return picture_file(fitted.GetTensorData<uint8_t>(), shape[2], shape[1], parts_->jpeg_quality);
}

}  // namespace edgesift
