// Reads the blocks that crates/report/src/page wrote.

/**
 * @typedef {object} Contents
 * @property {{name: string, target: string, endian: string, command?: string, compiler?: string}} input
 * @property {{noun: string, embedded: number, total: number, sentence: string}[]} parts
 * @property {string[]} notes
 */

/**
 * @template E, S
 * @typedef {object} List
 * @property {E[]} entries
 * @property {(key: string) => E | undefined} find
 * @property {(entry: E) => E[]} namesakes All the entries that had its key, which now end in `~2`, `~3`…
 * @property {(entry: E) => Promise<S>} sheet
 */

/** How many opened blocks are kept. */
const MAX_CACHED = 64;

/** @type {Map<string, Promise<any>>} From the least recently used. */
const cache = new Map();

/** @param {string} name */
export function has(name) {
  return document.getElementById(`block/${name}`) !== null;
}

/**
 * @param {string} name
 * @returns {Promise<any>}
 */
export function load(name) {
  const block = cache.get(name) ?? unpack(name);
  cache.delete(name);
  cache.set(name, block);
  if (cache.size > MAX_CACHED) cache.delete([...cache.keys()][0]);
  return block;
}

/** @param {string} name */
async function unpack(name) {
  const text = document.getElementById(`block/${name}`)?.textContent;
  if (!text) throw new Error(`The block "${name}" is missing: the file may have been cut short.`);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * Opens a list's index.
 * @template {{key: string}} E
 * @template S
 * @param {string} noun
 * @returns {Promise<List<E, S>>}
 */
export async function openList(noun) {
  /** @type {{entries: E[], starts: number[]}} */
  const { entries, starts } = await unpack(noun);
  /** @type {Map<string, number>} */
  const numbers = new Map();
  /** @type {Map<E, E[]>} */
  const families = new Map();
  entries.forEach((entry, number) => {
    const first = entries[numbers.get(entry.key) ?? number];
    if (first !== entry) {
      const family = families.get(first) ?? [first];
      entry.key += `~${family.push(entry)}`;
      families.set(first, family).set(entry, family);
    }
    numbers.set(entry.key, number);
  });
  return {
    entries,
    find: (key) => entries[numbers.get(key) ?? -1],
    namesakes: (entry) => families.get(entry) ?? [entry],
    async sheet(entry) {
      const number = numbers.get(entry.key) ?? 0;
      const chunk = starts.findLastIndex((start) => start <= number);
      return (await load(`${noun}/${chunk}`))[number - starts[chunk]];
    },
  };
}
