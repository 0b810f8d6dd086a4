import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.execution.SparkPlan;

/**
 * Query CATALOG_URL: runs each line of standard input, a JSON string, as SQL, and answers it with a line of JSON. That
 * has an error, or the rows as text and the data files that were read and skipped.
 */
public class Query {
  public static void main(String[] args) throws Exception {
    SparkSession spark =
        SparkSession.builder()
            .master("local[1]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.log.level", "ERROR")
            .config("spark.sql.adaptive.enabled", "false")
            .config("spark.sql.shuffle.partitions", "1")
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
            .config("spark.sql.defaultCatalog", "lake")
            .config("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
            .config("spark.sql.catalog.lake.type", "rest")
            .config("spark.sql.catalog.lake.uri", args[0])
            .config("spark.sql.catalog.lake.cache-enabled", "false")
            .config("spark.sql.catalog.lake.io-impl", "org.apache.iceberg.hadoop.HadoopFileIO")
            .getOrCreate();
    ObjectMapper json = new ObjectMapper();
    BufferedReader statements = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = statements.readLine()) != null; ) {
      System.out.println(json.writeValueAsString(answer(spark, json.readValue(line, String.class))));
    }
    spark.stop();
  }

  private static Map<String, Object> answer(SparkSession spark, String sql) {
    try {
      Dataset<Row> query = spark.sql(sql);
      List<String> rows = query.collectAsList().stream().map(row -> row.mkString(" | ")).sorted().toList();
      SparkPlan scan = query.queryExecution().executedPlan().collectLeaves().head();
      return Map.of("rows", rows, "read", metric(scan, "resultDataFiles"), "skipped", metric(scan, "skippedDataFiles"));
    } catch (Exception failure) {
      return Map.of("error", failure + "; caused by " + failure.getCause());
    }
  }

  private static long metric(SparkPlan scan, String name) {
    return scan.metrics().contains(name) ? scan.metrics().apply(name).value() : 0;
  }
}
