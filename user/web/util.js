// Hashing, and two kinds of caching.

/** @param {string} text */
export function hashText(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (hash * 31 + text.charCodeAt(i)) >>> 0;
  return hash;
}

/**
 * The value under `key`, which `make` gives the first time.
 * @template K, V
 * @param {Map<K, V>} map
 * @param {K} key
 * @param {() => V} make
 */
export function intern(map, key, make) {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/**
 * Runs `work` again only when an argument is no longer the same object or value.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} work
 * @returns {(...args: A) => R}
 */
export function remember(work) {
  /** @type {{args: A, result: R} | undefined} */
  let last;
  return (...args) => {
    if (!last || last.args.some((arg, i) => arg !== args[i]))
      last = { args, result: work(...args) };
    return last.result;
  };
}
