"""The devices and the valves."""

from fastapi import APIRouter

router = APIRouter()
