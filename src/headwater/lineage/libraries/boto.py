"""S3 calls made through botocore, and so through boto3 and s3fs."""

from types import ModuleType
from typing import Any

from headwater.lineage import scope
from headwater.lineage.capture import Access, Capture
from headwater.lineage.wrapping import Describe, wrap

_OPERATIONS: dict[str, Access] = {
    "GetObject": "read",
    "SelectObjectContent": "read",
    "PutObject": "write",
    "CopyObject": "write",
    "CreateMultipartUpload": "write",
    "UploadPartCopy": "write",
    "HeadObject": "glance",
    "ListObjects": "glance",
    "ListObjectsV2": "glance",
    "ListObjectVersions": "glance",
}


def patch(module: ModuleType) -> None:
    if module.__name__ == "botocore.handlers":
        module.BUILTIN_HANDLERS.append(("provide-client-params.s3", _on_call))
    else:
        # Transfers call from other threads, where the user's line is not on the stack.
        wrap(module, "download_file download_fileobj", _transfer("read", 1))
        wrap(module, "upload_file upload_fileobj", _transfer("write", 2))


def _on_call(params: dict[str, Any], model: Any, context: dict[str, Any], **_: object) -> None:
    if model.name in _OPERATIONS and not context.get("is_presign_request"):
        scope.report(_describe, _OPERATIONS[model.name], params)


def _describe(capture: Capture, access: Access, params: dict[str, Any]) -> None:
    # A prefix may end in the middle of a name.
    prefix = params.get("Prefix", "")
    key = params.get("Key") or (prefix if prefix.endswith("/") else f"{prefix}*")
    capture.path(access, f"s3://{params['Bucket']}/{key}")
    if copied := params.get("CopySource"):
        path = copied if isinstance(copied, str) else f"{copied['Bucket']}/{copied['Key']}"
        capture.path("read", f"s3://{path.lstrip('/')}")


def _transfer(access: Access, position: int) -> Describe:
    return lambda capture, call: capture.path(
        access, f"s3://{call.argument(position, 'Bucket')}/{call.argument(position + 1, 'Key')}"
    )
