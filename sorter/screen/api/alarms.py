"""Alarms: acknowledging them, and their history."""

from fastapi import APIRouter

router = APIRouter()
