// Opens the example page in Chromium, and runs the commands there. Four more commands use the page as a person does.
// Arguments: the folder that is served, its URL, Chromium's path, and its further flags.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { chromium } = createRequire(new URL("../../../sdk/typescript/", import.meta.url))("playwright-core");
const [root, site, executablePath, ...args] = process.argv.slice(2);
const browser = await chromium.launchPersistentContext("profile", { executablePath, args });
const [page] = browser.pages();
page.setDefaultTimeout(100_000);
await page.exposeFunction("print_", (line) => console.log(line));
await page.goto(`${site}/typescript/example/`);
await page.evaluate(async () => {
  const [edgesift, { commands }] = await Promise.all([import("edgesift/web"), import("/drivers/commands.mjs")]);
  const read = async (url) => new Uint8Array(await (await fetch(url, { cache: "no-store" })).arrayBuffer());
  window.run = commands(edgesift, { read, storage: edgesift.indexedDbStorage, print: window.print_ });
});

const shown = page.getByRole("listitem");
const uses = {
  async fill([folder, server, token]) {
    await page.getByLabel("Export").fill(folder.replace(root, site));
    await page.getByLabel("Server").fill(server);
    await page.getByLabel("Token").fill(token);
    await page.getByRole("button", { name: "Load" }).click();
    await page.locator("fieldset:enabled").waitFor();
  },
  async choose(files) {
    await page.getByLabel("Samples").setInputFiles(files);
    await shown.nth(files.length - 1).waitFor();
  },
  async trouble(files) {
    await page.getByLabel("Samples").setInputFiles(files);
    return page.locator("output:not(:empty)").textContent();
  },
  async speak([text]) {
    await page.getByRole("button", { name: "Listen" }).click();
    await shown.getByText(text).first().waitFor();
  },
};

for await (const line of createInterface(process.stdin)) {
  const [name, ...words] = line.split("\t");
  if (name in uses) {
    console.log(["ok", (await uses[name](words)) ?? (await shown.allTextContents())].flat().join("\t"));
  } else {
    await page.evaluate((line) => window.run(line), line.replaceAll(root, site));
  }
}
await page.evaluate(() => window.run("close"));
await browser.close();
