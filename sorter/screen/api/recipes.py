"""Choosing a recipe, and trying a change to it."""

from fastapi import APIRouter

router = APIRouter()
