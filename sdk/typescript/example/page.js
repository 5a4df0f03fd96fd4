import { Cascade, indexedDbStorage, loadFilter } from "edgesift/web";

const $ = (selector) => document.querySelector(selector);
const say = (text) => $("ol").append(Object.assign(document.createElement("li"), { textContent: text }));
const show = ({ key, status, label, error }) => say(`${key}: ${label ?? error ?? status}`);
addEventListener("unhandledrejection", ({ reason }) => say(reason.message));
let filter, cascade;
setInterval(() => ($("output").value = cascade?.lastError ? `Will try again: ${cascade.lastError}` : ""), 500);

$("form").onsubmit = async (event) => {
  event.preventDefault();
  const { folder, server, token } = Object.fromEntries(new FormData(event.target));
  await cascade?.close();
  filter = await loadFilter(folder);
  cascade = await Cascade.open(filter, {
    server,
    token: token || undefined,
    outbox: indexedDbStorage(),
    onResult: show,
  });
  $("fieldset").disabled = false;
  $("#listen").hidden = !filter.sampleRate;
};

$("[type=file]").onchange = async ({ target }) => {
  for (const file of target.files) {
    const sample = await (filter.sampleRate ? soundOf(file) : pixelsOf(file));
    show(await cascade.classify(sample, { key: file.name, timeoutMs: 30_000 }));
  }
};

// The browser mixes down and resamples.
async function soundOf(file) {
  const { sampleRate } = filter;
  const buffer = await new OfflineAudioContext(1, 1, sampleRate).decodeAudioData(await file.arrayBuffer());
  const mixer = new OfflineAudioContext(1, buffer.length, sampleRate);
  const source = new AudioBufferSourceNode(mixer, { buffer });
  source.connect(mixer.destination);
  source.start();
  return { samples: (await mixer.startRendering()).getChannelData(0), sampleRate };
}

async function pixelsOf(file) {
  const picture = await createImageBitmap(file);
  const canvas = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
  canvas.drawImage(picture, 0, 0);
  return canvas.getImageData(0, 0, picture.width, picture.height);
}

$("#listen").onclick = async ({ target }) => {
  target.disabled = $("form button").disabled = true;
  const context = new AudioContext({ sampleRate: filter.sampleRate });
  await context.audioWorklet.addModule("tap.js");
  const tap = new AudioWorkletNode(context, "tap", {
    numberOfOutputs: 0,
    channelCount: 1,
    channelCountMode: "explicit",
  });
  const stream = cascade.stream({ key: "microphone" });
  tap.port.onmessage = ({ data }) => stream.feed({ samples: data, sampleRate: context.sampleRate });
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  context.createMediaStreamSource(await navigator.mediaDevices.getUserMedia({ audio })).connect(tap);
};
