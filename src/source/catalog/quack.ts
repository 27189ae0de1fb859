import type { Engine } from '../../engine/engine.js';
import { briefly, LakewakeError, messageOf } from '../../errors/error.js';
import { createSecrets } from '../storage.js';
import type { QuackLocation } from './location.js';

/** Lets an engine talk to a Quack server. */
export async function prepareQuack(engine: Engine, { secrets }: QuackLocation): Promise<void> {
  await engine.load('httpfs');
  await engine.load('quack');
  await createSecrets(engine, secrets, 'lakewake_quack');
}

/** Gives a code to what went wrong between lakewake and the server. Any other error is returned as it is. */
export function explainQuack(error: unknown, { uri }: QuackLocation): unknown {
  const message = messageOf(error);
  if (error instanceof LakewakeError) return error;
  if (/authentication token|Authentication failed|Authorization failed/i.test(message)) {
    return new LakewakeError('CATALOG_DENIED', `The catalog ${uri} refused lakewake: ${briefly(error)}`, {
      remedy: "Give the server's token in `lake.quack.token` or LAKEWAKE_QUACK_TOKEN.",
    });
  }
  if (/Invalid (?:DuckDB )?Quack|Invalid Port|Missing hostname/i.test(message))
    return new LakewakeError('SETTINGS_INVALID', `The catalog's address is wrong: ${briefly(error)}`);
  if (!/Failed to send message|Invalid connection id|HTTP POST/.test(message)) return error;
  return new LakewakeError('CATALOG_UNAVAILABLE', `Cannot reach the catalog ${uri}: ${briefly(error)}`, {
    cause: error,
    ...(/SSL connect/.test(message) && {
      remedy: 'If the server speaks plain HTTP, set `lake.quack.disable_ssl: true` or LAKEWAKE_QUACK_DISABLE_SSL=true.',
    }),
  });
}
