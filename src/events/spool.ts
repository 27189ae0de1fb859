import { closeSync, openSync, readSync, writeFileSync } from 'node:fs';

type Cell = Uint8Array | null;

const LENGTH_BYTES = 4;
const NULL_LENGTH = -1;

/** A temporary file of records, each of the same number of byte strings. They are read back in any order. */
export class Spool {
  readonly #file: number;
  readonly #headBytes: number;
  #bytes = 0;

  constructor(
    path: string,
    private readonly width: number,
  ) {
    this.#file = openSync(path, 'ax+');
    this.#headBytes = width * LENGTH_BYTES;
  }

  /** Gives the place of each record. */
  append(records: readonly Cell[][]): number[] {
    const pieces: Uint8Array[] = [];
    const places = records.map((cells) => {
      const place = this.#bytes;
      const head = Buffer.allocUnsafe(this.#headBytes);
      for (const [index, cell] of cells.entries()) head.writeInt32LE(cell?.length ?? NULL_LENGTH, index * LENGTH_BYTES);
      for (const piece of [head, ...cells.filter((cell) => cell !== null)]) {
        pieces.push(piece);
        this.#bytes += piece.length;
      }
      return place;
    });
    writeFileSync(this.#file, Buffer.concat(pieces));
    return places;
  }

  read(place: number): Cell[] {
    let next = place;
    const take = (length: number): Buffer => {
      const bytes = Buffer.allocUnsafe(length);
      if (readSync(this.#file, bytes, 0, length, next) !== length) throw new Error('A temporary file was cut short.');
      next += length;
      return bytes;
    };
    const head = take(this.#headBytes);
    return Array.from({ length: this.width }, (_, index) => head.readInt32LE(index * LENGTH_BYTES)).map((length) =>
      length === NULL_LENGTH ? null : take(length),
    );
  }

  close(): void {
    closeSync(this.#file);
  }
}
