# The peers live in environments of their own. To reuse installs, set BENCH_PEERS to a folder that
# holds poet/, mem0/ and sillytavern/. BENCH_OPTIONS goes to pytest: try --stores DIR, or -k.
export BENCH_PEERS ?= .bench/peers
BENCH := $(BIN)/pytest benchmarks --benchmark-quiet $(BENCH_OPTIONS)

bench: $(VENV)/dev.installed | $(addprefix $(BENCH_PEERS)/,poet/installed mem0/installed sillytavern/installed)
	mkdir -p .bench
	$(BENCH) --benchmark-json .bench/rounds.json

bench-quick: $(VENV)/dev.installed | $(BENCH_PEERS)/poet/installed
	$(BENCH) --quick

$(BENCH_PEERS)/poet/installed: | $(VENV)/dev.installed
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install --quiet prompt-poet==0.0.52 rs-bpe "tokenizers<1"
	touch $@

# spaCy's model is not on PyPI. It comes from conda-forge, or without micromamba from its makers.
$(BENCH_PEERS)/mem0/installed: | $(VENV)/dev.installed
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0
	$(@D)/bin/pip install --quiet "mem0ai[nlp]==2.2.1" fastembed sentence-transformers
	if command -v micromamba > /dev/null; then \
		micromamba create --yes --quiet --no-deps -p $(abspath $(@D))/model -c conda-forge spacy-model-en_core_web_sm && \
		cp -R $(@D)/model/en_core_web_sm* $(@D)/lib/python3*/site-packages/; \
	else $(@D)/bin/python -m spacy download en_core_web_sm; fi
	touch $@

$(BENCH_PEERS)/sillytavern/installed:
	mkdir -p $(@D)
	cp benchmarks/peers/sillytavern/package.json $(@D)
	cd $(@D) && npm install --no-audit --no-fund --no-package-lock
	touch $@
