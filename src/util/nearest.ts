import { distance } from 'fastest-levenshtein';

export function nearest(name: string, known: readonly string[]): string | undefined {
  const plain = (word: string): string => word.toLowerCase().replace(/[-_ ]/g, '');
  // `exclude` is nearer to `exclude_columns` than to any word of its own length.
  const gap = (word: string): number =>
    Math.min(distance(plain(name), plain(word)), name.length > 2 && plain(word).includes(plain(name)) ? 1.5 : Infinity);
  return known.toSorted((a, b) => gap(a) - gap(b))[0];
}
