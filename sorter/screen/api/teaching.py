"""The teaching loop: collect, train, shadow, swap."""

from fastapi import APIRouter

router = APIRouter()
