"""Run by test_spark in a process of its own, since a process can have only one Spark context."""

import os
import sys

from pyspark.sql import SparkSession

import rulegen
from tests.db.support import assert_same_tree, binnable

os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.cores.max": "2",
    "spark.sql.session.timeZone": "Asia/Tokyo",
    "spark.sql.shuffle.partitions": "2",
    "spark.ui.enabled": "false",
}
spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()

frame = binnable(3, rows=300, classes=3).drop(columns="w")
frame["day"] = frame["day"].dt.tz_localize("UTC").dt.as_unit("us")
os.mkdir("rows")
for part in range(4):
    frame[part::4].to_parquet(f"rows/{part}.parquet", index=False)
rows = spark.read.parquet("rows")

tree = rulegen.train(rows, "y", prune="none", max_depth=4)
assert_same_tree(tree, rulegen.train(frame, "y", prune="none", max_depth=4))
assert len(tree.used_features) == 5
answers = rulegen.predict(tree, rows).toArrow()
assert answers["prediction"].to_pylist() == rulegen.predict(tree, answers).tolist()

executors = spark.sparkContext._jsc.sc().statusStore().executorList(True)
busy = [executors.apply(at).completedTasks() > 0 for at in range(executors.size())]
print(f"{sum(busy)} executors worked")
spark.stop()
