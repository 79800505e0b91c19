"""Spark 3.5 knows the fewest encodings of the readers that people use."""

import pytest

from tests.shard_kinds import KINDS, SIZES, make_shards, unusual_shard

sql = pytest.importorskip("pyspark.sql")


@pytest.fixture(scope="module")
def spark():
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    with sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
        assert session.version.startswith("3.5")
        yield session


def assert_reads(spark, files, expected):
    for is_vectorized in (True, False):  # These are two decoders: Spark's own, and parquet-java's.
        spark.conf.set("spark.sql.parquet.enableVectorizedReader", is_vectorized)
        rows = [row.asDict() for file in files for row in spark.read.parquet(file).collect()]
        assert rows == expected


def test_spark_reads_empty_rows_and_indices_of_every_width(spark, tmp_path):
    path, expected = unusual_shard(tmp_path)
    assert_reads(spark, [path], expected)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", KINDS)
def test_spark_reads_each_kind_of_shard(kind, size, spark, tmp_path, monkeypatch):
    assert_reads(spark, *make_shards(kind, size, tmp_path, monkeypatch))
