import type { Cluster } from './cluster.js';
import { Code, failUnlessNone } from './failures.js';
import type { Address, ProducerId } from './kafkajs.js';

/** The coordinator has done nothing, and asks to be asked again. */
const BUSY: number[] = [Code.CONCURRENT_TRANSACTIONS, Code.COORDINATOR_LOADING];
const MOVED: number[] = [Code.COORDINATOR_NOT_AVAILABLE, Code.NOT_COORDINATOR];

/** The broker that keeps a transactional id's state. Asking needs the ACL Describe, and fences nobody. */
export function findCoordinator(cluster: Cluster, transactionalId: string): Promise<Address> {
  return cluster.waitFor('choose a transaction coordinator; see its transaction.state.log settings', async () => {
    const { errorCode, coordinator } = await cluster.atAny((broker) =>
      broker.request('GroupCoordinator', { groupId: transactionalId, coordinatorType: 1 }),
    );
    if (BUSY.includes(errorCode) || MOVED.includes(errorCode)) return undefined;
    failUnlessNone(errorCode, `let this user have the transactional id ${transactionalId}`);
    return coordinator;
  });
}

/** One epoch of a transactional id, and the requests that open and end its transactions. */
export class Coordinator {
  private constructor(
    private readonly cluster: Cluster,
    private readonly address: Address,
    readonly id: ProducerId,
  ) {}

  /** Fences every earlier holder of the id. When this resolves, their last transaction has committed or aborted. */
  static fence(cluster: Cluster, transactionalId: string, transactionTimeout: number): Promise<Coordinator> {
    return cluster.waitFor('end the previous transaction', async () => {
      const address = await findCoordinator(cluster, transactionalId);
      const { errorCode, producerId, producerEpoch } = await cluster.at(address, (broker) =>
        broker.request('InitProducerId', { transactionalId, transactionTimeout }),
      );
      if (BUSY.includes(errorCode) || MOVED.includes(errorCode)) return undefined;
      failUnlessNone(errorCode, `let this user have the transactional id ${transactionalId}`);
      return new Coordinator(cluster, address, { transactionalId, producerId, producerEpoch });
    });
  }

  /** Adds partitions to the open transaction, or opens one with them. */
  async add(topics: { topic: string; partitions: number[] }[]): Promise<void> {
    await this.cluster.waitFor('end the previous transaction', async () => {
      const { errors } = await this.cluster.at(this.address, (broker) =>
        broker.request('AddPartitionsToTxn', { ...this.id, topics }),
      );
      const failures = errors
        .flatMap(({ topic, partitionErrors }) => partitionErrors.map(({ errorCode }) => ({ topic, errorCode })))
        .filter(({ errorCode }) => errorCode !== Code.NONE);
      const failure = failures.find(({ errorCode }) => errorCode !== Code.NOT_ATTEMPTED) ?? failures[0];
      if (failure && BUSY.includes(failure.errorCode)) return undefined;
      if (failure) failUnlessNone(failure.errorCode, `write to the topic ${failure.topic}`);
      return true;
    });
  }

  /** If this throws, the transaction may have ended either way. */
  async end(outcome: 'commit' | 'abort'): Promise<void> {
    await this.cluster.waitFor(`${outcome} a transaction`, async () => {
      const { errorCode } = await this.cluster.at(this.address, (broker) =>
        broker.request('EndTxn', { ...this.id, transactionResult: outcome === 'commit' }),
      );
      if (BUSY.includes(errorCode)) return undefined;
      failUnlessNone(errorCode, `${outcome} a transaction`);
      return true;
    });
  }
}
