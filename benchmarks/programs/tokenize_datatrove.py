import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    corpus, definition, output = sys.argv[1:]
    tokenizer = DocumentTokenizer(
        f"{output}/tokens",
        tokenizer_name_or_path=definition,
        eos_token="<|endoftext|>",
        shuffle_documents=False,
        batch_size=1000,
    )
    LocalPipelineExecutor(
        [JsonlReader(corpus), tokenizer], tasks=8, workers=2, logging_dir=f"{output}/logs"
    ).run()
