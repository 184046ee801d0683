<?xml version="1.0"?>
<net name="lstm_iterator" version="11">
	<layers>
		<layer id="0" name="x" type="Parameter" version="opset1">
			<data shape="2,5,3" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="x">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="1" name="h0" type="Parameter" version="opset1">
			<data shape="2,4" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="h0">
					<dim>2</dim>
					<dim>4</dim>
				</port>
			</output>
		</layer>
		<layer id="2" name="c0" type="Parameter" version="opset1">
			<data shape="2,4" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="c0">
					<dim>2</dim>
					<dim>4</dim>
				</port>
			</output>
		</layer>
		<layer id="3" name="Constant_8" type="Const" version="opset1">
			<data element_type="f32" shape="16, 3" offset="0" size="192" />
			<output>
				<port id="0" precision="FP32">
					<dim>16</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="4" name="Constant_11" type="Const" version="opset1">
			<data element_type="f32" shape="16, 4" offset="192" size="256" />
			<output>
				<port id="0" precision="FP32">
					<dim>16</dim>
					<dim>4</dim>
				</port>
			</output>
		</layer>
		<layer id="5" name="Constant_14" type="Const" version="opset1">
			<data element_type="f32" shape="16" offset="448" size="64" />
			<output>
				<port id="0" precision="FP32">
					<dim>16</dim>
				</port>
			</output>
		</layer>
		<layer id="6" name="Constant_16" type="Const" version="opset1">
			<data element_type="i64" shape="3" offset="512" size="24" />
			<output>
				<port id="0" precision="I64">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="7" name="Transpose_17" type="Transpose" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="I64">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>5</dim>
					<dim>2</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="8" name="TensorIterator_6" type="TensorIterator" version="opset1">
			<port_map>
				<input external_port_id="0" internal_layer_id="0" />
				<input external_port_id="1" internal_layer_id="1" />
				<input external_port_id="2" internal_layer_id="2" />
				<input axis="0" external_port_id="3" internal_layer_id="3" start="0" end="-1" stride="1" part_size="1" />
				<input external_port_id="4" internal_layer_id="4" />
				<input external_port_id="5" internal_layer_id="5" />
				<output external_port_id="6" internal_layer_id="11" />
				<output external_port_id="7" internal_layer_id="12" />
				<output axis="0" external_port_id="8" internal_layer_id="13" start="0" end="-1" stride="1" part_size="1" />
			</port_map>
			<back_edges>
				<edge from-layer="11" to-layer="4" />
				<edge from-layer="12" to-layer="5" />
			</back_edges>
			<input>
				<port id="0" precision="FP32">
					<dim>16</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>16</dim>
					<dim>4</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>16</dim>
				</port>
				<port id="3" precision="FP32">
					<dim>5</dim>
					<dim>2</dim>
					<dim>3</dim>
				</port>
				<port id="4" precision="FP32">
					<dim>2</dim>
					<dim>4</dim>
				</port>
				<port id="5" precision="FP32">
					<dim>2</dim>
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="6" precision="FP32" names="y1">
					<dim>2</dim>
					<dim>4</dim>
				</port>
				<port id="7" precision="FP32" names="y2">
					<dim>2</dim>
					<dim>4</dim>
				</port>
				<port id="8" precision="FP32">
					<dim>5</dim>
					<dim>2</dim>
					<dim>4</dim>
				</port>
			</output>
			<body>
				<layers>
					<layer id="0" name="Parameter_9" type="Parameter" version="opset1">
						<data shape="16,3" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_9">
								<dim>16</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="1" name="Parameter_12" type="Parameter" version="opset1">
						<data shape="16,4" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_12">
								<dim>16</dim>
								<dim>4</dim>
							</port>
						</output>
					</layer>
					<layer id="2" name="Parameter_15" type="Parameter" version="opset1">
						<data shape="16" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_15">
								<dim>16</dim>
							</port>
						</output>
					</layer>
					<layer id="3" name="Parameter_18" type="Parameter" version="opset1">
						<data shape="1,2,3" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_18">
								<dim>1</dim>
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="4" name="Parameter_21" type="Parameter" version="opset1">
						<data shape="2,4" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_21">
								<dim>2</dim>
								<dim>4</dim>
							</port>
						</output>
					</layer>
					<layer id="5" name="Parameter_22" type="Parameter" version="opset1">
						<data shape="2,4" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_22">
								<dim>2</dim>
								<dim>4</dim>
							</port>
						</output>
					</layer>
					<layer id="6" name="Constant_19" type="Const" version="opset1">
						<data element_type="i64" shape="2" offset="536" size="16" />
						<output>
							<port id="0" precision="I64">
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="7" name="Reshape_20" type="Reshape" version="opset1">
						<data special_zero="false" />
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>2</dim>
								<dim>3</dim>
							</port>
							<port id="1" precision="I64">
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="8" name="LSTMCell_23" type="LSTMCell" version="opset4">
						<data hidden_size="4" activations="sigmoid, tanh, tanh" activations_alpha="" activations_beta="" clip="0" />
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>2</dim>
								<dim>4</dim>
							</port>
							<port id="2" precision="FP32">
								<dim>2</dim>
								<dim>4</dim>
							</port>
							<port id="3" precision="FP32">
								<dim>16</dim>
								<dim>3</dim>
							</port>
							<port id="4" precision="FP32">
								<dim>16</dim>
								<dim>4</dim>
							</port>
							<port id="5" precision="FP32">
								<dim>16</dim>
							</port>
						</input>
						<output>
							<port id="6" precision="FP32" names="Result_24">
								<dim>2</dim>
								<dim>4</dim>
							</port>
							<port id="7" precision="FP32" names="Result_25">
								<dim>2</dim>
								<dim>4</dim>
							</port>
						</output>
					</layer>
					<layer id="9" name="Constant_26" type="Const" version="opset1">
						<data element_type="i64" shape="3" offset="552" size="24" />
						<output>
							<port id="0" precision="I64">
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="10" name="Reshape_27" type="Reshape" version="opset1">
						<data special_zero="false" />
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>4</dim>
							</port>
							<port id="1" precision="I64">
								<dim>3</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32" names="Result_28">
								<dim>1</dim>
								<dim>2</dim>
								<dim>4</dim>
							</port>
						</output>
					</layer>
					<layer id="11" name="Result_24" type="Result" version="opset1" output_names="Result_24">
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>4</dim>
							</port>
						</input>
					</layer>
					<layer id="12" name="Result_25" type="Result" version="opset1" output_names="Result_25">
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>4</dim>
							</port>
						</input>
					</layer>
					<layer id="13" name="Result_28" type="Result" version="opset1" output_names="Result_28">
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>2</dim>
								<dim>4</dim>
							</port>
						</input>
					</layer>
				</layers>
				<edges>
					<edge from-layer="0" from-port="0" to-layer="8" to-port="3" />
					<edge from-layer="1" from-port="0" to-layer="8" to-port="4" />
					<edge from-layer="2" from-port="0" to-layer="8" to-port="5" />
					<edge from-layer="3" from-port="0" to-layer="7" to-port="0" />
					<edge from-layer="4" from-port="0" to-layer="8" to-port="1" />
					<edge from-layer="5" from-port="0" to-layer="8" to-port="2" />
					<edge from-layer="6" from-port="0" to-layer="7" to-port="1" />
					<edge from-layer="7" from-port="2" to-layer="8" to-port="0" />
					<edge from-layer="8" from-port="6" to-layer="10" to-port="0" />
					<edge from-layer="8" from-port="6" to-layer="11" to-port="0" />
					<edge from-layer="8" from-port="7" to-layer="12" to-port="0" />
					<edge from-layer="9" from-port="0" to-layer="10" to-port="1" />
					<edge from-layer="10" from-port="2" to-layer="13" to-port="0" />
				</edges>
				<rt_info />
			</body>
		</layer>
		<layer id="9" name="Constant_29" type="Const" version="opset1">
			<data element_type="i64" shape="3" offset="512" size="24" />
			<output>
				<port id="0" precision="I64">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="10" name="Transpose_30" type="Transpose" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>5</dim>
					<dim>2</dim>
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="y0">
					<dim>2</dim>
					<dim>5</dim>
					<dim>4</dim>
				</port>
			</output>
		</layer>
		<layer id="11" name="y0" type="Result" version="opset1" output_names="y0">
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>4</dim>
				</port>
			</input>
		</layer>
		<layer id="12" name="y1" type="Result" version="opset1" output_names="y1">
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>4</dim>
				</port>
			</input>
		</layer>
		<layer id="13" name="y2" type="Result" version="opset1" output_names="y2">
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>4</dim>
				</port>
			</input>
		</layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="7" to-port="0" />
		<edge from-layer="1" from-port="0" to-layer="8" to-port="4" />
		<edge from-layer="2" from-port="0" to-layer="8" to-port="5" />
		<edge from-layer="3" from-port="0" to-layer="8" to-port="0" />
		<edge from-layer="4" from-port="0" to-layer="8" to-port="1" />
		<edge from-layer="5" from-port="0" to-layer="8" to-port="2" />
		<edge from-layer="6" from-port="0" to-layer="7" to-port="1" />
		<edge from-layer="7" from-port="2" to-layer="8" to-port="3" />
		<edge from-layer="8" from-port="8" to-layer="10" to-port="0" />
		<edge from-layer="8" from-port="6" to-layer="12" to-port="0" />
		<edge from-layer="8" from-port="7" to-layer="13" to-port="0" />
		<edge from-layer="9" from-port="0" to-layer="10" to-port="1" />
		<edge from-layer="10" from-port="2" to-layer="11" to-port="0" />
	</edges>
	<rt_info>
		<info name="OpenVINO Runtime" value="2026.5.1-23908-ab249a03430-releases/2026/5.1" />
	</rt_info>
</net>
