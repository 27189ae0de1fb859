import pg from 'pg';

/** Rows beyond this many bytes are handed to `onRows`, and the server waits meanwhile. */
const BUFFER_BYTES = 4e6;
const ROW_OVERHEAD_BYTES = 100;

/** How the driver spells a parameter. Its types leave this out. */
const { prepareValue } = (pg as unknown as { utils: { prepareValue: (value: unknown) => unknown } }).utils;

export interface Field {
  name: string;
  dataTypeID: number;
  dataTypeModifier: number;
}

export type TextRow = (string | null)[];

export interface Answer {
  fields: Field[];
  rows: TextRow[];
  /** Such as `UPDATE 3`. */
  tag: string;
}

/** One statement, and no more. */
export interface Statement {
  sql: string;
  parameters?: unknown[];
  /** Takes the rows of a large answer in pieces. The last piece stays in the answer. */
  onRows?: (piece: Pick<Answer, 'fields' | 'rows'>) => Promise<void>;
}

/** The answers up to the first statement that failed. Postgres skips the rest. */
export interface Outcome {
  answers: Answer[];
  error?: Error;
}

/**
 * Sends statements together, in the extended protocol with one Sync, as libpq's pipeline mode does. The driver's own
 * pipeline has a Sync after each, so that a COMMIT could not depend on what precedes it, and some poolers lose count.
 */
class RoundTrip implements pg.Submittable {
  readonly #answers: Answer[] = [];
  #current: Omit<Answer, 'tag'> = { fields: [], rows: [] };
  #bufferedBytes = 0;
  #handedOver: Promise<void> = Promise.resolve();
  #connection!: pg.Connection;

  constructor(
    private readonly statements: readonly Statement[],
    private readonly done: (outcome: Outcome) => void,
  ) {}

  submit(connection: pg.Connection): void {
    this.#connection = connection;
    connection.stream.cork();
    for (const { sql, parameters = [] } of this.statements) {
      connection.parse({ name: '', text: sql, types: [] }, true);
      connection.bind({ values: parameters as string[], valueMapper: prepareValue }, true);
      connection.describe({ type: 'P' }, true);
      connection.execute({}, true);
    }
    connection.sync();
    connection.stream.uncork();
  }

  handleRowDescription({ fields }: { fields: Field[] }): void {
    this.#current.fields = fields;
  }

  handleDataRow({ fields: row, length }: { fields: TextRow; length: number }): void {
    const { fields, rows } = this.#current;
    const onRows = this.statements[this.#answers.length]?.onRows;
    rows.push(row);
    if (!onRows || (this.#bufferedBytes += length + ROW_OVERHEAD_BYTES) < BUFFER_BYTES) return;
    const { stream } = this.#connection;
    const piece = { fields, rows: rows.splice(0) };
    this.#bufferedBytes = 0;
    stream.pause();
    this.#handedOver = this.#handedOver.then(() => onRows(piece)).finally(() => stream.resume());
    this.#handedOver.catch(() => undefined);
  }

  handleCommandComplete({ text }: { text: string }): void {
    this.#answers.push({ ...this.#current, tag: text });
    this.#current = { fields: [], rows: [] };
  }

  handleEmptyQuery(): void {
    this.handleCommandComplete({ text: '' });
  }

  handleError(error: Error): void {
    this.#end(error);
  }

  handleReadyForQuery(): void {
    this.#end(undefined);
  }

  #end(error: Error | undefined): void {
    this.#handedOver.then(
      () => this.done({ answers: this.#answers, error }),
      (lost: Error) => this.done({ answers: [], error: lost }),
    );
  }
}

export function sendTogether(client: pg.Client, statements: readonly Statement[]): Promise<Outcome> {
  return new Promise((done) => client.query(new RoundTrip(statements, done)));
}

/** An answer's rows by their fields' names: as text, or as `parserOf` reads each type. */
export function rowObjects<Row>(
  { fields, rows }: Answer,
  parserOf: (typeId: number) => (text: string) => unknown = () => String,
): Row[] {
  const parsers = fields.map(({ dataTypeID }) => parserOf(dataTypeID));
  return rows.map((row) => {
    const object: Record<string, unknown> = {};
    row.forEach((text, index) => (object[fields[index]!.name] = text === null ? null : parsers[index]!(text)));
    return object as Row;
  });
}

/** One statement that sets these for the open transaction alone, so that a pooler may stand in between. */
export function setLocally(settings: Record<string, string | number>): string {
  const calls = Object.entries(settings).map(([name, value]) => `set_config('${name}', '${value}', true)`);
  return `SELECT ${calls.join(', ')}`;
}
