import { setImmediate as nextTurn } from 'node:timers/promises';

/**
 * Serves the requests that are made in one turn of the event loop together, and one such batch at a time. A batch
 * starts after all its requests were made, so no answer is older than its request.
 */
export class Batcher<Request, Result> {
  #next: { requests: Request[]; result: Promise<Result> } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(private readonly serve: (requests: Request[]) => Promise<Result>) {}

  /** Gives the result of the request's batch, and its place in that. */
  async add(request: Request): Promise<{ result: Result; index: number }> {
    const batch = (this.#next ??= this.#open());
    const index = batch.requests.push(request) - 1;
    return { result: await batch.result, index };
  }

  #open(): { requests: Request[]; result: Promise<Result> } {
    const requests: Request[] = [];
    const result = this.#last
      .then(() => nextTurn())
      .then(() => {
        this.#next = undefined;
        return this.serve(requests);
      });
    this.#last = result.catch(() => undefined);
    return { requests, result };
  }
}

/** Like `Promise.all`, but it leaves nothing running, and rejects with the error that is first in order. */
export async function allEnded<Results extends readonly unknown[] | []>(
  work: Results,
): Promise<{ -readonly [Index in keyof Results]: Awaited<Results[Index]> }> {
  for (const ending of await Promise.allSettled(work)) if (ending.status === 'rejected') throw ending.reason;
  return Promise.all(work);
}
