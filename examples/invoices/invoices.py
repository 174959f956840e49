"""What the clerk's answer must hold."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel, Field


class Invoice(BaseModel):
    seller: str
    issued: date
    order: str = Field(description="Our order number")
    total: Decimal = Field(gt=0, description="In EUR, with tax")
    ordered: Decimal | None = Field(description="The order's amount in the workbook, if it is there")


class Invoices(BaseModel):
    invoices: list[Invoice]
