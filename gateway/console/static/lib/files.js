// A mission's files: attaching them to a form, and showing those that it was given or made.

import { call, download } from "./api.js";
import { action, fill, h, number, problem } from "./dom.js";

/** @typedef {import("./types").ArtifactReply} StoredFile */
/** @typedef {{id: string, owner: string}} Target */

const MAX_FILES = 100;
const MAX_BYTES = 100 << 20;
const PIECE_BYTES = 384 << 10;
const SHOWN_BYTES = 10 << 20;
const SHOWN_AT_ONCE = 12;
const IMAGE = /^image\/(png|jpeg|gif|webp|avif|svg\+xml)(?=;|$)/;

/** @param {number} bytes */
function sizeOf(bytes) {
  if (bytes < 1024) return `${bytes} bytes`;
  const [amount, unit] = bytes < 1 << 20 ? [bytes / 1024, "KiB"] : [bytes / (1 << 20), "MiB"];
  return `${number(Math.round(amount * 10) / 10)} ${unit}`;
}

/** @type {(blob: Blob) => Promise<string>} */
const dataUrl = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new Error("A file cannot be read. It may have changed; attach it again."));
    reader.readAsDataURL(blob);
  });

/** @type {(target: Target, files: StoredFile[]) => HTMLElement | false} Each can be saved, and images are shown. */
export function storedFiles(target, files) {
  const images = files.filter((file) => IMAGE.test(file.media_type) && file.size <= SHOWN_BYTES);
  const buttons = files.map(({ name, size }) => action(`${name} (${sizeOf(size)})`, () => save(target, name), "file"));
  const shown = images.slice(0, SHOWN_AT_ONCE).map((file) => picture(target, file));
  return files.length > 0 && h(".files", shown.length > 0 && h(".row.pictures", shown), h(".row", buttons));
}

/** @type {(target: Target, file: StoredFile) => HTMLElement} A `data:` address does not have the console's origin. */
function picture(target, { name, media_type: type }) {
  const place = h("div");
  const fail = () => fill(place, h("span.soft", `${name} cannot be shown.`));
  download("file", { ...target, name })
    .then((bytes) => dataUrl(new Blob([bytes], { type: type.split(";")[0] })))
    .then((src) => fill(place, h("img", { src, alt: name, onerror: fail })), fail);
  return place;
}

/** @type {(target: Target, name: string) => Promise<void>} As plain bytes, so that no page opens with our origin. */
async function save(target, name) {
  const bytes = await download("file", { ...target, name });
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @type {Map<string, Map<string, File>>} By draft and name. They outlast a visit to another page, but no reload. */
const unsent = new Map();

/** The files that a form is to send. */
export class Attachments {
  element = h(".stack.attached");
  #files;
  #input = h("input", { type: "file", multiple: true, hidden: true });
  button = action("Attach files", () => this.#input.click(), "quiet");

  /** @param {string} draft */
  constructor(draft) {
    this.#files = unsent.get(draft) ?? /** @type {Map<string, File>} */ (new Map());
    unsent.set(draft, this.#files);
    const input = /** @type {HTMLInputElement} */ (this.#input);
    input.addEventListener("change", () => {
      this.#add([...(input.files ?? [])]);
      input.value = "";
    });
    this.#draw();
  }

  get count() {
    return this.#files.size;
  }

  /** @param {HTMLElement} area Files that are dropped or pasted here are attached. */
  takeFrom(area) {
    area.append(this.#input);
    area.addEventListener("dragover", (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      area.classList.add("dropping");
    });
    area.addEventListener("dragleave", () => area.classList.remove("dropping"));
    area.addEventListener("drop", (event) => {
      area.classList.remove("dropping");
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      const items = [...event.dataTransfer.items];
      const folders = items.map((item) => item.webkitGetAsEntry()).filter((entry) => entry?.isDirectory);
      const names = folders.map((entry) => entry?.name);
      const files = [...event.dataTransfer.files].filter((file) => !names.includes(file.name));
      this.#add(
        files,
        names.map((name) => `${name} is a folder. Attach the files in it.`),
      );
    });
    area.addEventListener("paste", ({ clipboardData: pasted }) => {
      // Cells from a spreadsheet come as both text and a picture.
      if (pasted?.files.length && !pasted.types.includes("text/plain")) this.#add([...pasted.files]);
    });
  }

  /**
   * Sends the files ahead of a mission.
   * @param {string} prefix Of the uploads' ids.
   * @returns {Promise<Map<string, string>>} Each upload's id, by its file's name.
   */
  async upload(prefix) {
    const uploads = new Map();
    try {
      for (const [name, file] of [...this.#files]) {
        const id = `${prefix}-${uploads.size}`;
        for (let at = 0; at === 0 || at < file.size; at += PIECE_BYTES) {
          fill(this.element, h("label.row.soft", `Sending ${name}`, h("progress", { value: at, max: file.size })));
          const data = (await dataUrl(file.slice(at, at + PIECE_BYTES))).split(",")[1] ?? "";
          await call("upload", { id, name, size: file.size, at, data });
        }
        uploads.set(name, id);
      }
    } finally {
      this.#draw();
    }
    return uploads;
  }

  /** @param {Iterable<string>} names */
  remove(names) {
    for (const name of names) this.#files.delete(name);
    this.#changed();
  }

  /** @type {(files: File[], refusals?: string[]) => void} */
  #add(files, refusals = []) {
    for (const file of files) {
      if (file.size > MAX_BYTES) refusals.push(`${file.name} is larger than the limit of ${sizeOf(MAX_BYTES)}.`);
      else if (this.count >= MAX_FILES) refusals.push(`${file.name} is left out: the limit is ${MAX_FILES} files.`);
      else this.#files.set(this.#freeName(file.name), file);
    }
    this.#changed(refusals);
  }

  /** @param {string} wanted Every pasted screenshot has the same name. */
  #freeName(wanted) {
    let name = wanted;
    for (let copy = 2; this.#files.has(name); copy++) name = wanted.replace(/(\.[^.]*)?$/, ` (${copy})$&`);
    return name;
  }

  /** @param {string[]} refusals */
  #changed(refusals = []) {
    this.#draw(refusals);
    this.element.dispatchEvent(new Event("attached", { bubbles: true }));
  }

  /** @param {string[]} refusals */
  #draw(refusals = []) {
    const chips = [...this.#files].map(([name, file]) => {
      const onclick = () => {
        this.remove([name]);
        this.button.focus();
      };
      const remove = h("button.quiet", { type: "button", "aria-label": `Remove ${name}`, onclick }, "×");
      return h("span.chip", `${name} (${sizeOf(file.size)})`, remove);
    });
    fill(
      this.element,
      chips.length > 0 && h(".row", chips),
      refusals.length > 0 && problem(new Error(refusals.slice(0, 5).join(" "))),
    );
  }
}
