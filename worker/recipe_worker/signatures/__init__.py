"""Reads the signatures of classes and functions for `recipe bind`. src/codegen/bind/signature.ts types the answer."""
