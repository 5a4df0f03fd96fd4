// Prints the cloud's answer for each event in 16-bit PCM on standard input:
//   arecord -q -t raw -f S16_LE -r 16000 | listen kws-mobile localhost:50051 outbox
// The variables EDGESIFT_TOKEN and EDGESIFT_CA give a token and a PEM file.
#include <cstdio>
#include <cstdlib>
#include <edgesift/cascade.hpp>

int main(int count, char** words) try {
  if (count != 4) throw edgesift::Error("usage: listen EXPORT HOST:PORT OUTBOX");
  const edgesift::Filter filter(words[1]);

  edgesift::CascadeOptions options;
  options.server = words[2];
  options.outbox = words[3];
  if (const char* token = std::getenv("EDGESIFT_TOKEN")) options.token = token;
  if (const char* ca = std::getenv("EDGESIFT_CA")) options.ca = ca;
  options.on_result = [](const edgesift::Result& result) {
    std::printf("%.2f s: %s%s\n", result.start, result.label.c_str(), result.error.c_str());
    std::fflush(stdout);
  };
  edgesift::Cascade cascade(filter, options);

  const auto stream = cascade.stream();
  int16_t chunk[1280];
  std::string trouble;
  while (const size_t samples = std::fread(chunk, sizeof *chunk, std::size(chunk), stdin)) {
    stream->feed(edgesift::audio(chunk, samples, filter.manifest().sample_rate));
    const bool was_fine = trouble.empty();
    trouble = cascade.last_error();
    if (was_fine && !trouble.empty()) std::fprintf(stderr, "will try again: %s\n", trouble.c_str());
  }
  stream->reset();
  if (!cascade.flush(std::chrono::seconds(30))) throw edgesift::Error("kept for later: " + cascade.last_error());
} catch (const edgesift::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
