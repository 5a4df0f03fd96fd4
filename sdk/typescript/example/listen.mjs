// Prints the cloud's answer for each event in 16-bit PCM on standard input:
//   arecord -q -t raw -f S16_LE -r 16000 | node listen.mjs kws-mobile http://localhost:8080 outbox
// The variables EDGESIFT_TOKEN and NODE_EXTRA_CA_CERTS give a token and a PEM file.
import { Cascade, folderStorage, loadFilter } from "edgesift/node";

const [folder, server, outbox] = process.argv.slice(2);
const filter = await loadFilter(folder);
const cascade = await Cascade.open(filter, {
  server,
  token: process.env.EDGESIFT_TOKEN,
  outbox: folderStorage(outbox),
  onResult: ({ start, label, error }) => console.log(`${start?.toFixed(2)} s: ${label ?? error}`),
});

const stream = cascade.stream();
let bytes = new Uint8Array();
let trouble;
for await (const chunk of process.stdin) {
  bytes = new Uint8Array(Buffer.concat([bytes, chunk]));
  const samples = new Int16Array(bytes.buffer, 0, bytes.length >> 1);
  await stream.feed({ samples, sampleRate: filter.sampleRate });
  bytes = bytes.subarray(samples.byteLength); // a chunk may end in the middle of a sample
  if (cascade.lastError && !trouble) console.error(`will try again: ${cascade.lastError}`);
  trouble = cascade.lastError;
}
await stream.reset();
if (!(await cascade.flush(30_000))) {
  console.error(`kept for later: ${cascade.lastError}`);
  process.exitCode = 1;
}
await cascade.close();
