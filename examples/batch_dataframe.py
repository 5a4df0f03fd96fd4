"""Counts what a folder of photos or clips holds, in a Spark job: spark-submit batch_dataframe.py BUNDLE FOLDER"""

import sys

from pyspark.sql import SparkSession

from edgesift_tools.batch import sift

bundle, folder = sys.argv[1:]

files = SparkSession.builder.getOrCreate().read.load(folder, "binaryFile", recursiveFileLookup=True)
results = sift(bundle, files)
for label, count in results.where("status = 'answered'").groupBy("label").count().sort("label").collect():
    print(label, count)
