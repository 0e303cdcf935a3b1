"""Speech recognition: Whisper, run by CTranslate2."""
