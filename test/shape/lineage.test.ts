import { expect, test } from 'vitest';
import { shop } from '../operations/pipeline.js';
import { jsonLines } from '../support/cli.js';

test('lineage follows each column to each sink, for people and as OpenLineage', async () => {
  const shape = {
    where: 'id > 5',
    mask: { note: 'hash' },
    rename_columns: { note: 'hashed' },
    set: { size: 'len(note) + id' },
  };
  const { lake, ok, cli } = await shop('sqlite-wal', {
    mask_key: 'a secret',
    tables: [{ match: 'orders', exclude_columns: 'card', rename: 'crm.sales', ...shape }],
    sinks: {
      app: { type: 'postgres', url: 'postgres://me:password@db:5433/app' },
      events: { type: 'kafka', brokers: 'broker:9092', tables: ['orders'] },
    },
  });
  await lake.run('ALTER TABLE orders ADD card VARCHAR');

  expect(await ok('lineage', 'orders.note')).toBe(
    [
      'main.orders → app: app.crm.sales',
      '  where id > 5',
      '  note      → hashed  hash',
      '  id, note  → size    len(note) + id',
      '',
      'main.orders → events: shop.main.orders',
      '  where id > 5',
      '  note  → note  hash',
      '',
    ].join('\n'),
  );
  const printed = await ok('lineage', '--json', '--sink', 'app');
  expect(printed).not.toMatch(/password|a secret/);
  const [event] = jsonLines(printed);
  const from = (field: string, transformation: object) => ({
    namespace: lake.catalog.replace('sqlite', 'ducklake'),
    name: 'main.orders',
    field,
    transformations: [expect.objectContaining(transformation)],
  });
  expect(event).toMatchObject({
    schemaURL: 'https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/JobEvent',
    job: { namespace: 'shop', name: 'app.main.orders' },
    outputs: [{ namespace: 'postgres://db:5433', name: 'app.crm.sales' }],
  });
  const computed = { type: 'DIRECT', subtype: 'TRANSFORMATION', masking: false };
  expect(event.outputs[0].facets.columnLineage).toMatchObject({
    fields: {
      id: { inputFields: [from('id', { type: 'DIRECT', subtype: 'IDENTITY' })] },
      hashed: { inputFields: [from('note', { description: 'hash', masking: true })] },
      size: { inputFields: [from('id', computed), from('note', computed)] },
    },
    dataset: [from('id', { type: 'INDIRECT', subtype: 'FILTER' })],
  });
  expect(await cli('lineage', 'orders.crad')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('orders.card?'),
  });
});
