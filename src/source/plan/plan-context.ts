import type { Logger } from '../../logger.js';
import type { Lake } from '../lake.js';
import type { RowReader } from '../rows/row-reader.js';
import type { Selection } from '../selection/selection.js';
import type { Audit } from './audit.js';

/** What plans share from one batch to the next. */
export interface PlanContext {
  lake: Lake;
  log: Logger;
  selection: Selection;
  reader: RowReader;
  audit: Audit;
  /** The reader stores nothing, so a change of key is worth only a warning. */
  lenient: boolean;
}
