/* Feeds the file `in` to the exported front end, in chunks of a changing size. `in` holds clips, each a count and that
 * many samples. Writes to `out` the model, the probes with their levels, and every window's features. */
#include <stdio.h>
#include <string.h>

#include "edgesift_audio.h"

#ifdef __arm__
void _start(void);

static void reset(void) {
  *(volatile uint32_t*)0xE000ED88 |= 0xF << 20; /* turns the FPU on, if there is one */
  _start();
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t stack;
  void (*reset)(void);
} vectors = {0x20010000, reset};
#endif

static edgesift_audio audio;
static int16_t chunk[700];

int main(void) {
  FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
  if ((uintptr_t)edgesift_model % 16) return 1;
  fwrite(edgesift_model, 1, EDGESIFT_MODEL_BYTES, out);
  for (int index = 0; index < EDGESIFT_PROBES; index++) {
    fputc(edgesift_probe(index, audio.features), out);
    fwrite(audio.features, 1, EDGESIFT_INPUT_BYTES, out);
  }
  uint32_t left, size = 1;
  while (fread(&left, sizeof left, 1, in)) {
    memset(&audio, 0, sizeof audio);
    while (left) {
      size = size * 7 % 691;
      const size_t count = fread(chunk, sizeof *chunk, size < left ? size : left, in);
      if (!count) return 1;
      left -= (uint32_t)count;
      for (size_t taken = 0; taken < count;) {
        taken += edgesift_audio_feed(&audio, chunk + taken, count - taken);
        if (audio.ready) fwrite(audio.features, 1, EDGESIFT_INPUT_BYTES, out);
      }
    }
  }
  return fclose(out);
}
