import type { Logger } from '../../util/logger.js';
import type { Lake } from '../lake.js';
import type { RowReader } from '../rows/row-reader.js';
import type { Shape } from '../shape.js';
import type { Audit } from './audit.js';

/** What plans share from one batch to the next. */
export interface PlanContext {
  lake: Lake;
  log: Logger;
  shape: Shape;
  reader: RowReader;
  audit: Audit;
  /** The reader stores nothing, so a change of key is worth only a warning. */
  lenient: boolean;
}
