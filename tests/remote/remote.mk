# Tests on a real Flink, on object stores and against a stand-in for Dataflow. All stay on loopback.
# Each has an environment of its own: the Python SDK must match Flink's runner, and Beam behaves
# otherwise once Google's libraries are installed.

REMOTE := build/remote
FLINK_BEAM := 2.77.0
SERVERS := pytest flask flask-cors 'moto[s3]'
REMOTE_PYTEST := -m pytest -p tests.remote.offline
# Beam's Java servers listen on every interface, so they get a network that has only loopback.
ONLY_LOOPBACK := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' --

.PHONY: test-flink test-cloud

test-flink: $(REMOTE)/job-server.jar $(REMOTE)/flink/ready wheel
	$(INSTALL_WHEEL) $(REMOTE)/flink
	BEAMTOK_FLINK_JAR=$(abspath $<) $(ONLY_LOOPBACK) \
		$(REMOTE)/flink/bin/python $(REMOTE_PYTEST) tests/remote/test_flink.py

test-cloud: $(REMOTE)/cloud/ready wheel
	$(INSTALL_WHEEL) $(REMOTE)/cloud
	BEAMTOK_CLOUD=1 $(REMOTE)/cloud/bin/python $(REMOTE_PYTEST) tests/remote --ignore tests/remote/test_flink.py

$(REMOTE)/flink/ready: pyproject.toml build/uv/ready
	$(UV) venv --clear --python build/uv $(@D)
	$(UV) pip install --python $(@D) -r pyproject.toml --extra s3 apache-beam==$(FLINK_BEAM) $(SERVERS)
	touch $@

$(REMOTE)/cloud/ready: pyproject.toml build/uv/ready
	$(UV) venv --clear --python build/uv $(@D)
	$(UV) pip install --python $(@D) -r pyproject.toml --extra s3 --extra dataflow gcp-storage-emulator $(SERVERS)
	touch $@

# A jar that only names the job server's class and the jars that it needs.
$(REMOTE)/job-server.jar: tests/remote/flink/pom.xml
	rm -rf $(REMOTE)/jars
	mvn --batch-mode --quiet --file $< -Dbeam.version=$(FLINK_BEAM) \
		dependency:copy-dependencies -DoutputDirectory=$(abspath $(REMOTE)/jars)
	cd $(REMOTE) && { \
		echo 'Main-Class: org.apache.beam.runners.flink.FlinkJobServerDriver'; \
		echo 'Add-Opens: java.base/java.lang java.base/java.nio java.base/java.util'; \
		echo 'Class-Path: '; printf '  %s\n' jars/*.jar; \
	} > manifest && jar --create --file $(@F) --manifest manifest
