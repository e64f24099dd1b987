-- A nightly audit of the catalog `lake`. Each query gives a row for each finding:
--
--   iceberg-history --catalog lake=examples/warehouse --fail-on-rows --format markdown -q -f examples/audit.sql
--
-- It exits with 0 if all is well, 3 if there are findings, and 1 if a table could not be read.
-- The policy and the thresholds are examples. Put your own in their place.

SET iceberg.broken_tables = 'skip';

-- Properties that differ from the policy. These two are Iceberg's defaults, so a table need not store them.
WITH policy (key, wanted) AS (VALUES ('gc.enabled', 'true'), ('write.format.default', 'parquet'))
SELECT 'property drift' AS finding, namespace, table_name, key, value, wanted
FROM lake.all_tables.properties JOIN policy USING (key)
WHERE value IS DISTINCT FROM wanted
ORDER BY namespace, table_name, key;

-- A property that was changed and changed back shows only here.
SELECT 'property changed' AS finding, namespace, table_name, key, old_value, new_value, timestamp
FROM lake.all_tables.property_changes
WHERE timestamp > now() - INTERVAL '1 day' AND change <> 'initial'
ORDER BY namespace, table_name, position, key;

-- Compaction is a `replace`, and brings no data.
SELECT 'stale table' AS finding, namespace, table_name, max(committed_at) AS last_write
FROM lake.all_tables.snapshots
WHERE operation IS DISTINCT FROM 'replace'
GROUP BY namespace, table_name HAVING max(committed_at) < now() - INTERVAL '7 days'
ORDER BY namespace, table_name;

SELECT 'breaking change' AS finding, namespace, table_name, name, change, old_value, new_value, timestamp
FROM lake.all_tables.column_changes
WHERE timestamp > now() - INTERVAL '1 day' AND breaking
ORDER BY namespace, table_name, position, name;

SELECT 'old branch' AS finding, namespace, table_name, name, created_latest AS created_by, pinned_snapshots
FROM lake.all_tables.ref_ages
WHERE type = 'BRANCH' AND name <> 'main' AND created_latest < now() - INTERVAL '30 days'
ORDER BY namespace, table_name, name;

SELECT 'small files' AS finding, namespace, table_name, partition, file_count,
       total_data_file_size_in_bytes / file_count AS mean_bytes
FROM lake.all_tables.partitions
WHERE file_count >= 100 AND total_data_file_size_in_bytes < 32e6 * file_count
ORDER BY file_count DESC, namespace, table_name;
