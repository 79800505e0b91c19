# Tests on a real Flink and Spark, on object stores and against a stand-in for Dataflow.
# None leaves this machine. Each has an environment of its own: the Python SDK must match Flink's runner,
# and Beam behaves otherwise once Google's libraries are installed.

REMOTE := build/remote
FLINK_BEAM := 2.77.0
# Spark 3.5 cannot start on a later Java. The default is where Debian and Ubuntu put it.
JAVA_17_HOME ?= $(firstword $(wildcard /usr/lib/jvm/java-17-openjdk-*))
SERVERS := pytest flask flask-cors 'moto[s3]'
REMOTE_PYTEST := -m pytest -p tests.remote.offline
# Beam's Java servers listen on every interface, so they get a network that leads nowhere.
ONLY_LOOPBACK := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' --

.PHONY: test-flink test-cloud test-spark

# With BEAMTOK_FLINK_CORPUS=FOLDER, only the loss of a task manager is tested, on that corpus.
test-flink: $(REMOTE)/java/job-server.jar $(REMOTE)/flink/ready wheel
	$(INSTALL_WHEEL) $(REMOTE)/flink
	BEAMTOK_FLINK_JAR=$(abspath $<) BEAMTOK_CACHE_DIR=$(abspath $(REMOTE)/cache) $(ONLY_LOOPBACK) \
		$(REMOTE)/flink/bin/python $(REMOTE_PYTEST) tests/remote/test_flink.py \
		$(if $(BEAMTOK_FLINK_CORPUS),--capture=no -k lost_task_manager)

test-cloud: $(REMOTE)/cloud/ready wheel
	$(INSTALL_WHEEL) $(REMOTE)/cloud
	BEAMTOK_CLOUD=1 $(REMOTE)/cloud/bin/python $(REMOTE_PYTEST) tests/remote --ignore tests/remote/test_flink.py

test-spark: $(REMOTE)/spark/ready wheel
	$(INSTALL_WHEEL) $(REMOTE)/spark
	JAVA_HOME=$(JAVA_17_HOME) SPARK_LOCAL_IP=127.0.0.1 SPARK_LOCAL_HOSTNAME=localhost $(ONLY_LOOPBACK) \
		$(REMOTE)/spark/bin/python $(REMOTE_PYTEST) tests/remote/test_spark.py

$(REMOTE)/spark/ready: pyproject.toml build/uv/ready
	$(UV) venv --clear --python build/uv $(@D)
	$(UV) pip install --python $(@D) -r pyproject.toml 'pyspark==3.5.*' pytest
	touch $@

$(REMOTE)/flink/ready: pyproject.toml build/uv/ready
	$(UV) venv --clear --python build/uv $(@D)
	$(UV) pip install --python $(@D) -r pyproject.toml --extra s3 apache-beam==$(FLINK_BEAM) $(SERVERS)
	touch $@

$(REMOTE)/cloud/ready: pyproject.toml build/uv/ready
	$(UV) venv --clear --python build/uv $(@D)
	$(UV) pip install --python $(@D) -r pyproject.toml --extra s3 --extra dataflow gcp-storage-emulator $(SERVERS)
	touch $@

# The job server, and the cluster too.
$(REMOTE)/java/job-server.jar: tests/remote/flink/pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< -Dbeam.version=$(FLINK_BEAM) -Doutput=$(abspath $(@D)) \
		jar:jar shade:shade
