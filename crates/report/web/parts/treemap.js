// Rectangles whose areas are their weights, kept near square as Bruls, Huizing and van Wijk describe.

/** @typedef {{x: number, y: number, width: number, height: number}} Area */

/**
 * Divides an area.
 * @param {number[]} weights All above 0. It looks best if they fall.
 * @param {Area} area
 * @returns {Area[]}
 */
export function squarify(weights, area) {
  let { x, y, width, height } = area;
  const scale = (width * height) / weights.reduce((sum, weight) => sum + weight, 0);
  const sizes = weights.map((weight) => weight * scale);
  /** @type {Area[]} */
  const tiles = [];
  while (tiles.length < sizes.length) {
    const [isWide, side] = [width >= height, Math.min(width, height)];
    const strip = bestStrip(sizes, tiles.length, side);
    const thickness = strip.reduce((sum, size) => sum + size, 0) / side;
    let along = 0;
    for (const size of strip) {
      const length = size / thickness;
      tiles.push(
        isWide
          ? { x, y: y + along, width: thickness, height: length }
          : { x: x + along, y, width: length, height: thickness },
      );
      along += length;
    }
    if (isWide) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return tiles;
}

/**
 * The sizes from `first` on that fill a strip along a side, for as long as each makes its worst tile squarer.
 * @param {number[]} sizes
 * @param {number} first
 * @param {number} side
 */
function bestStrip(sizes, first, side) {
  let [sum, least, most, best, end] = [0, Infinity, 0, Infinity, first];
  for (; end < sizes.length; end++) {
    [sum, least, most] = [sum + sizes[end], Math.min(least, sizes[end]), Math.max(most, sizes[end])];
    const square = (sum / side) ** 2;
    const worst = Math.max(most / square, square / least);
    if (worst > best) break;
    best = worst;
  }
  return sizes.slice(first, end);
}
