"""What a file's name says of its content."""

import functools
import os
import re
from typing import Literal

from beamtok.configs.schema import InputFormat

_COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bgz": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".bz2": "bz2",
    ".xz": "xz",
}
_FORMATS: dict[str, InputFormat] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".jsonlines"), "jsonl"),
    **dict.fromkeys((".fasta", ".fa", ".fna", ".ffn", ".fas"), "fasta"),
    **dict.fromkeys((".fastq", ".fq"), "fastq"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    ".wet": "wet",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
}
DNA_FORMATS = ("fasta", "fastq")  # They are read as windows of bases.


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


_PROGRAMS = _suffixes("""
    py pyi pyx pxd pyw ipynb c h cc cpp cxx c++ hh hpp hxx h++ inl ipp tcc cu cuh m mm s asm go rs
    zig nim d v vh sv svh vhd vhdl java kt kts scala sc sbt groovy gradle clj cljs cljc cs csx fs
    fsi fsx vb vbs swift dart js mjs cjs jsx ts mts cts tsx coffee vue svelte astro elm purs php
    phtml rb rake gemspec erb pl pm t raku lua tcl r jl sas f for f77 f90 f95 f03 f08 pas dpr adb ads
    cob cbl hs lhs ml mli sml erl hrl ex exs gleam lisp lsp el scm ss rkt lean agda idr thy sh bash
    zsh ksh csh fish ps1 psm1 bat cmd awk sed vim sql graphql gql proto thrift sol move cr hx gd mojo
    odin glsl hlsl wgsl vert frag metal wat ll y yy l css scss sass less styl cmake mk mak am ac m4
    bzl bazel nix tf hcl dockerfile jsp cshtml razor
""")
_SETTINGS = _suffixes("""
    yaml yml toml ini cfg conf properties lock mod sum json5 jsonc jsonnet plist csproj vcxproj sln
    cabal cff bib xsd xsl xslt dtd j2 jinja jinja2 hbs mustache twig tmpl tpl
""")
_MARKUP = _suffixes("""
    md markdown mdx mkd rmd qmd rst adoc asciidoc org pod tex sty cls typ html htm xhtml xml diff patch
""")
_BUILD_FILES = re.compile(
    r"(gnu)?makefile(\.in)?|(docker|container)file(\..+)?|(rake|gem|jenkins|vagrant|just|pod)file"
    r"|cmakelists\.txt|meson\.build|configure|gradlew|kconfig|kbuild"
)
# Parallel corpora end in a language's code, and Polish, Czech, Swedish and others look like source.
_TRANSLATION = re.compile(
    r"(.+\.[a-z]{2}-[a-z]{2}|(corpus|train|valid|dev|mono|newstest)[\d._-]*)"
    r"\.(pl|cs|sv|el|ml|mk)(\.\w+)?"
)
_MEDIA = _suffixes("""
    png jpg jpeg gif webp bmp ico icns tif tiff svg eps psd avif heic mp3 wav flac ogg opus m4a mp4 mov
    avi mkv webm ttf otf woff woff2 eot pyc class jar dll dylib exe wasm
""")
_CONVERT = "Convert it to JSON Lines or Parquet"
# By suffix: the rest of a sentence that starts with the file's name, and then the remedy.
UNREADABLE = {
    suffix: f"is {what}, which beamtok does not read. {remedy}"
    for words, what, remedy in (
        ("warc wat arc", "a web archive", "Use the crawl's WET files"),
        ("faa", "protein FASTA", _CONVERT),
        ("sam bam cram vcf bcf gbk gbff embl 2bit", "genomic data but not FASTA", "Use FASTA"),
        ("avro", "Avro", _CONVERT),
        ("orc", "ORC", _CONVERT),
        ("tfrecord tfrecords", "TFRecord", _CONVERT),
        ("sqlite sqlite3 duckdb mdb", "a database", _CONVERT),
        ("pkl pickle npy npz h5 hdf5 safetensors msgpack bson lance mds", "binary data", _CONVERT),
        ("conll conllu tmx xliff", "annotated text", _CONVERT),
        ("xls xlsx xlsm xlsb ods", "a spreadsheet", "Save it as CSV"),
        ("doc docx odt rtf ppt pptx odp", "an office document", "Save it as text"),
        ("pdf", "a PDF", "Extract its text"),
        ("epub mobi azw3 djvu", "an e-book", "Extract its text"),
        ("zip tar tgz tbz2 txz tzst 7z rar whl", "an archive", "Unpack it"),
        ("lz4 lzma lz lzo z snappy sz deflate brotli", "packed by a compressor", "Unpack it"),
        ("crdownload incomplete", "an unfinished download", "Fetch it again"),
    )
    for suffix in _suffixes(words)
}

Role = Literal["records", "program", "settings", "markup", "media", "unreadable", "text"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(_FORMATS, "records"),
    **dict.fromkeys(_PROGRAMS, "program"),
    **dict.fromkeys(_SETTINGS, "settings"),
    **dict.fromkeys(_MARKUP, "markup"),
    **dict.fromkeys(_MEDIA, "media"),
    **dict.fromkeys(UNREADABLE, "unreadable"),
}


def kind_of(path: str, given_format: InputFormat | None) -> tuple[InputFormat, str | None]:
    """Return a file's format and its compression."""
    suffix, compression = suffix_of(path)
    return given_format or _FORMATS.get(suffix, "text"), compression


def role_of(path: str) -> Role:
    name = path.rpartition("/")[2].lower()
    role = _ROLES.get(suffix_of(name)[0], "text")
    if role == "program" and _TRANSLATION.fullmatch(name):
        return "text"
    return "program" if role == "text" and _BUILD_FILES.fullmatch(name) else role


@functools.lru_cache(maxsize=64)  # It is asked many times in a row for each file.
def is_code(path: str) -> bool:
    """Tell source and markup files, whose lines and paragraphs do not stand alone, from prose."""
    return role_of(path) in ("program", "settings", "markup")


def suffix_of(path: str) -> tuple[str, str | None]:
    """Return the suffix that tells a file's format, in lower case, and its compression."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix == ".br" and stem.endswith((".txt", *_FORMATS)):  # Else it may be Breton.
        return ".brotli", None
    compression = _COMPRESSIONS.get(suffix)
    return os.path.splitext(stem)[1] if compression else suffix, compression
