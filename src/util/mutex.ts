/** Runs work one piece at a time, in the order asked. */
export class Mutex {
  #last: Promise<unknown> = Promise.resolve();

  run<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => undefined);
    return result;
  }
}

const byFile = new Map<string, Mutex>();

/** The whole process's mutex for a file, since a file lock keeps out only other processes. */
export function mutexOf(path: string): Mutex {
  return byFile.get(path) ?? byFile.set(path, new Mutex()).get(path)!;
}
