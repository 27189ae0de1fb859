import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;

/**
 * Reads records with a newer schema than they were written with, and fails unless Avro's checker calls the two compatible.
 * Each line of the file has the reader's schema, the writer's and the record in base64, between tabs. It prints `after`.
 */
public class ResolveAvro {
  public static void main(String[] args) throws Exception {
    for (var line : Files.readAllLines(Path.of(args[0]))) {
      var cells = line.split("\t");
      var reader = new Schema.Parser().parse(cells[0]);
      var writer = new Schema.Parser().parse(cells[1]);
      var problems = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getResult().getIncompatibilities();
      if (!problems.isEmpty()) throw new IllegalStateException(problems.toString());
      var decoder = DecoderFactory.get().binaryDecoder(Base64.getDecoder().decode(cells[2]), null);
      System.out.println(new GenericDatumReader<GenericRecord>(writer, reader).read(null, decoder).get("after"));
    }
  }
}
