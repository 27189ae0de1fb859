import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a CREATE TABLE and then a query on a mini cluster, and prints the query's changelog. */
public class RunFlinkSql {
  public static void main(String[] args) throws Exception {
    var settings = new Configuration();
    settings.setString("parallelism.default", "1");
    settings.setString("table.local-time-zone", "UTC");
    // The cluster must outlast pauses on a busy machine.
    settings.setString("pekko.ask.timeout", "120 s");
    settings.setString("heartbeat.timeout", "300 s");
    for (var name : new String[] {"rest.bind-address", "rest.address", "jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host"}) {
      settings.setString(name, "127.0.0.1");
    }
    var tables = TableEnvironment.create(settings);
    tables.executeSql(args[0]);
    try (var rows = tables.executeSql(args[1]).collect()) {
      rows.forEachRemaining(System.out::println);
    }
    System.exit(0);
  }
}
