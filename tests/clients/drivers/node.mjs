import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

import * as edgesift from "../../../sdk/typescript/dist/node.js";
import { commands } from "./commands.mjs";

const run = commands(edgesift, {
  read: async (path) => new Uint8Array(await readFile(path)),
  storage: edgesift.folderStorage,
  print: console.log,
});
for await (const line of createInterface(process.stdin)) {
  if (line.startsWith("variable\t")) console.log(`ok\t${process.env[line.split("\t")[1]] ?? ""}`);
  else await run(line);
}
await run("close");
