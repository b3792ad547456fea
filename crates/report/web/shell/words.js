// Numbers as the terminal output writes them.

const GROUPED = new Intl.NumberFormat("en-US");

/** @param {number} number */
export function grouped(number) {
  return GROUPED.format(number);
}

/**
 * @param {number} number
 * @param {string} noun One whose plural ends in `s`.
 */
export function count(number, noun) {
  return `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number | bigint} number */
export function hex(number) {
  return `0x${number.toString(16)}`;
}

/**
 * A size in whole bytes if it has no odd bits.
 * @param {number} bits
 */
export function extent(bits) {
  return bits % 8 === 0 ? count(bits / 8, "byte") : count(bits, "bit");
}
