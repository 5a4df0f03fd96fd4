// The commands that tests/clients/driving.py describes, for Node and for a page alike.
export function commands({ Cascade, EdgesiftError, loadFilter }, { read, storage, print }) {
  let filter, cascade, stream;
  const say = (...fields) => print(fields.map((field) => field ?? "").join("\t"));
  const tell = (tag, { status, key, eventId, score, label, start = NaN, error }) =>
    say(tag, status, key, eventId, score, label, start, error);

  async function samples([path, format, ...numbers], chunk = 0) {
    const [first, height, rowBytes] = numbers.map(Number);
    const all = await read(path);
    const parts = [];
    do parts.push(all.slice(parts.length * chunk, chunk ? (parts.length + 1) * chunk : undefined));
    while (chunk && parts.length * chunk < all.length);
    const Values = { float32: Float32Array, int16: Int16Array }[format];
    return parts.map((data) =>
      Values
        ? { samples: new Values(data.buffer), sampleRate: first }
        : { data, width: first, height, format, rowBytes },
    );
  }
  const one = async (words) => (await samples(words))[0];

  const handlers = {
    async load([folder]) {
      filter = await loadFilter(folder);
      await say("ok");
    },
    async decide([times, ...words]) {
      const sample = await one(words);
      const start = performance.now();
      let decision;
      for (let at = 0; at < times; at++) decision = await filter.decide(sample);
      await say("ok", decision.score, Number(decision.forward), (performance.now() - start) / 1000 / times);
    },
    async stream() {
      stream = filter.stream(({ start, end, score }) => say("event", start, end, score));
      await say("ok");
    },
    async feed([chunk, ...words]) {
      // As a capture callback does: it awaits nothing, and reuses its buffer at once.
      const fed = (await samples(words, Number(chunk))).map((sample) => {
        const done = stream.feed(sample);
        (sample.samples ?? sample.data).fill(0);
        return done;
      });
      await Promise.all(fed);
      await say("ok");
    },
    async reset() {
      await stream.reset();
      await say("ok");
    },
    async cascade([server, outbox, token, , maxOutboxBytes]) {
      cascade = await Cascade.open(filter, {
        server,
        outbox: storage(outbox),
        token: token || undefined,
        maxOutboxBytes: Number(maxOutboxBytes),
        onResult: (result) => tell("late", result),
      });
      await say("ok");
    },
    async listen([key]) {
      stream = cascade.stream({ key });
      await say("ok");
    },
    async flush([seconds]) {
      await cascade.flush(1000 * seconds);
      await say("ok", cascade.waiting, cascade.lastError);
    },
    async submit([key, , ...words]) {
      await tell("ok", await cascade.submit(await one(words), { key }));
    },
    async classify([key, seconds, ...words]) {
      await tell("ok", await cascade.classify(await one(words), { key, timeoutMs: 1000 * seconds }));
    },
    async crowd(words) {
      const sample = await one(words);
      const call = async (_, at) => tell("caller", await cascade.classify(sample, { key: `${at}`, timeoutMs: 60_000 }));
      await Promise.all(Array.from({ length: 16 }, call));
      await say("ok");
    },
    close: async () => cascade?.close(),
  };

  return (line) => {
    const [name, ...words] = line.split("\t");
    return handlers[name](words).catch((error) => {
      if (!(error instanceof EdgesiftError)) throw error;
      return say("error", error.message);
    });
  };
}
