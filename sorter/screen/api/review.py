"""The gallery of kept items, and their labels."""

from fastapi import APIRouter

router = APIRouter()
