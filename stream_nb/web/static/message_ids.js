// Ids for typed messages. One message has one id, in any tab and after any reload, so that teaching it again
// corrects the first lesson and does not add to it.

import { fold } from "./picker.js";

const ALIKE = 0.8; // the share of two texts that an edit leaves as it was

const plain = (text) => fold(text).replace(/\s+/g, " ");

// 64-bit FNV-1a. The browser's own digests are missing on plain HTTP beyond loopback.
export function idOf(text) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(plain(text))) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return `page-${hash.toString(36)}`;
}

export function isRewording(before, after) {
  const [a, b] = [plain(before), plain(after)];
  const shortest = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shortest && a[start] === b[start]) start++;
  while (start + end < shortest && a.at(-1 - end) === b.at(-1 - end)) end++;
  return 2 * (start + end) >= ALIKE * (a.length + b.length);
}
